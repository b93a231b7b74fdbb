package orders;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import java.util.ArrayDeque;
import java.util.Deque;
import java.util.UUID;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.TimeUnit;
import java.util.function.UnaryOperator;
import org.junit.jupiter.api.AfterEach;
import org.springframework.amqp.core.AmqpAdmin;
import org.springframework.amqp.core.Binding;
import org.springframework.amqp.core.Binding.DestinationType;
import org.springframework.amqp.core.Exchange;
import org.springframework.amqp.core.ExchangeBuilder;
import org.springframework.amqp.core.Message;
import org.springframework.amqp.core.MessageBuilder;
import org.springframework.amqp.core.QueueBuilder;
import org.springframework.amqp.rabbit.connection.CachingConnectionFactory;
import org.springframework.amqp.rabbit.connection.ConnectionFactory;
import org.springframework.amqp.rabbit.connection.CorrelationData;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.amqp.rabbit.listener.SimpleMessageListenerContainer;
import org.springframework.amqp.rabbit.listener.api.ChannelAwareMessageListener;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.boot.rabbitmq.autoconfigure.CachingConnectionFactoryConfigurer;
import org.springframework.boot.rabbitmq.autoconfigure.RabbitTemplateConfigurer;
import org.springframework.boot.test.context.SpringBootTest;
import org.springframework.context.annotation.Import;

/** The application's context, which the tests share, and things on the broker that last for one test. */
@SpringBootTest(properties = "logging.level.org.springframework.amqp=off") // The tests provoke what it would log.
@Import(JsonTest.Listener.class)
abstract class BrokerTest {
    static final long TIMEOUT_MS = 20_000;

    @Autowired AmqpAdmin admin;
    @Autowired RabbitTemplate rabbit;
    @Autowired CachingConnectionFactory connections;
    @Autowired private CachingConnectionFactoryConfigurer connectionSettings;
    @Autowired private RabbitTemplateConfigurer templateSettings;

    private final Deque<Step> cleanUps = new ArrayDeque<>();

    interface Step {
        void run() throws Exception;
    }

    void afterwards(Step step) {
        cleanUps.push(step);
    }

    @AfterEach
    void cleanUp() throws Exception {
        for (Step step : cleanUps) {
            step.run();
        }
    }

    static String uniqueName() {
        return "test-" + UUID.randomUUID();
    }

    String queue() {
        return queue(builder -> builder);
    }

    String queue(UnaryOperator<QueueBuilder> settings) {
        String name = admin.declareQueue(settings.apply(QueueBuilder.durable(uniqueName())).build());
        afterwards(() -> admin.deleteQueue(name));
        return name;
    }

    String queueThatDeadLettersTo(String target) {
        return queue(builder -> builder.deadLetterExchange("").deadLetterRoutingKey(target));
    }

    String exchange(ExchangeBuilder builder) {
        Exchange exchange = builder.build();
        admin.declareExchange(exchange);
        afterwards(() -> admin.deleteExchange(exchange.getName()));
        return exchange.getName();
    }

    String directExchange() {
        return exchange(ExchangeBuilder.directExchange(uniqueName()));
    }

    String bind(String queue, String exchange, String key) {
        admin.declareBinding(new Binding(queue, DestinationType.QUEUE, exchange, key, null));
        return queue;
    }

    /** Set up as the application's is, for a test to change. */
    CachingConnectionFactory newConnections() {
        var factory = new CachingConnectionFactory(connections.getRabbitConnectionFactory().clone());
        connectionSettings.configure(factory);
        afterwards(factory::destroy);
        return factory;
    }

    /** Set up as the application's is, for a test to change. */
    RabbitTemplate newTemplate(ConnectionFactory factory) {
        var template = new RabbitTemplate();
        templateSettings.configure(template, factory);
        return template;
    }

    SimpleMessageListenerContainer container(String queue, ChannelAwareMessageListener listener) {
        var container = new SimpleMessageListenerContainer(connections);
        container.setQueueNames(queue);
        container.setMessageListener(listener);
        container.setReceiveTimeout(20); // Stopping takes this long.
        afterwards(container::stop);
        return container;
    }

    static Message message(String text) {
        return MessageBuilder.withBody(text.getBytes(UTF_8)).setMessageId(uniqueName()).build();
    }

    static String text(Message message) {
        return new String(message.getBody(), UTF_8);
    }

    /** Returns once the broker has answered. */
    CorrelationData publish(String exchange, String key, Message message) throws Exception {
        var outcome = new CorrelationData();
        rabbit.send(exchange, key, message, outcome);
        outcome.getFuture().get(TIMEOUT_MS, TimeUnit.MILLISECONDS);
        return outcome;
    }

    void put(String queue, String text) throws Exception {
        assertThat(publish("", queue, message(text)).getFuture().get().ack()).isTrue();
    }

    Message take(String queue) {
        Message message = rabbit.receive(queue, TIMEOUT_MS);
        assertThat(message).as("a message in " + queue).isNotNull();
        return message;
    }

    /** Anything still in the queue, or on its way back there, would come before the marker. */
    void assertEmpty(String queue) throws Exception {
        put(queue, "marker");
        assertThat(text(take(queue))).isEqualTo("marker");
    }

    static <T> T next(BlockingQueue<T> events) throws InterruptedException {
        T event = events.poll(TIMEOUT_MS, TimeUnit.MILLISECONDS);
        assertThat(event).as("the next event").isNotNull();
        return event;
    }
}
