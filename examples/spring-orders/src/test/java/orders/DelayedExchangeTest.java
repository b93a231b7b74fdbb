package orders;

import static orders.BrokerTest.next;
import static org.assertj.core.api.Assertions.assertThat;

import java.time.Duration;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.springframework.amqp.rabbit.annotation.Exchange;
import org.springframework.amqp.rabbit.annotation.Queue;
import org.springframework.amqp.rabbit.annotation.QueueBinding;
import org.springframework.amqp.rabbit.annotation.RabbitListener;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.boot.rabbitmq.autoconfigure.RabbitAutoConfiguration;
import org.springframework.boot.test.context.SpringBootTest;

/** Has a context of its own, which a RabbitMQ without the plugin could not start. */
@Tag("delayed-exchange")
@SpringBootTest(classes = {RabbitAutoConfiguration.class, DelayedExchangeTest.Listener.class})
@SuppressWarnings("removal") // Spring AMQP deprecates its support for RabbitMQ's plugin.
class DelayedExchangeTest {
    static final String EXCHANGE = BrokerTest.uniqueName();

    static class Listener {
        final BlockingQueue<String> received = new LinkedBlockingQueue<>();

        public static String exchange() {
            return EXCHANGE;
        }

        @RabbitListener(bindings = @QueueBinding(
                value = @Queue,
                exchange = @Exchange(
                        name = "#{T(orders.DelayedExchangeTest$Listener).exchange()}",
                        delayed = "true",
                        autoDelete = "true"),
                key = "due"))
        void receive(String text) {
            received.add(text);
        }
    }

    @Autowired RabbitTemplate rabbit;
    @Autowired Listener listener;

    private void send(String text, long delayMs) {
        rabbit.convertAndSend(EXCHANGE, "due", text, message -> {
            message.getMessageProperties().setDelayLong(delayMs);
            return message;
        });
    }

    @Test
    void aShortDelayOvertakesALongOne() throws InterruptedException {
        long sentAt = System.nanoTime();
        send("long", Duration.ofHours(1).toMillis());
        send("short", 500);
        assertThat(next(listener.received)).isEqualTo("short");
        assertThat(Duration.ofNanos(System.nanoTime() - sentAt)).isGreaterThanOrEqualTo(Duration.ofMillis(500));
        assertThat(listener.received).isEmpty();
    }
}
