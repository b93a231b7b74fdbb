package orders;

import static org.assertj.core.api.Assertions.assertThat;

import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.atomic.AtomicInteger;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;
import org.springframework.amqp.rabbit.config.RetryInterceptorBuilder;
import org.springframework.amqp.rabbit.connection.CachingConnectionFactory.ConfirmType;
import org.springframework.amqp.rabbit.listener.SimpleMessageListenerContainer;
import org.springframework.amqp.rabbit.retry.ImmediateRequeueMessageRecoverer;
import org.springframework.amqp.rabbit.retry.MessageRecoverer;
import org.springframework.amqp.rabbit.retry.RejectAndDontRequeueRecoverer;
import org.springframework.amqp.rabbit.retry.RepublishMessageRecovererWithConfirms;

/** Every listener here has three attempts. */
class RetryTest extends BrokerTest {
    enum Kind { STATELESS, STATEFUL }

    private final BlockingQueue<Boolean> wasRedelivered = new LinkedBlockingQueue<>();
    private SimpleMessageListenerContainer container;

    private void listen(String queue, Kind kind, int failures, MessageRecoverer recoverer) throws Exception {
        var attempts = new AtomicInteger();
        container = container(queue, (message, channel) -> {
            wasRedelivered.add(message.getMessageProperties().isRedelivered());
            if (attempts.incrementAndGet() <= failures) {
                throw new IllegalStateException("down");
            }
        });
        RetryInterceptorBuilder<?, ?> retry =
                kind == Kind.STATEFUL ? RetryInterceptorBuilder.stateful() : RetryInterceptorBuilder.stateless();
        container.setAdviceChain(retry.maxRetries(2).backOffOptions(10, 2, 100).recoverer(recoverer).build());
        container.start();
        put(queue, "work");
        // Only stateful retry goes through the broker.
        assertThat(next(wasRedelivered)).isFalse();
        assertThat(next(wasRedelivered)).isEqualTo(kind == Kind.STATEFUL);
        assertThat(next(wasRedelivered)).isEqualTo(kind == Kind.STATEFUL);
    }

    private void assertSettled(String queue) throws Exception {
        container.stop();
        assertThat(wasRedelivered).as("further attempts").isEmpty();
        assertEmpty(queue);
    }

    @ParameterizedTest
    @EnumSource
    void theLastAttemptSucceeds(Kind kind) throws Exception {
        String rejected = queue();
        String queue = queueThatDeadLettersTo(rejected);
        listen(queue, kind, 2, new RejectAndDontRequeueRecoverer());
        assertSettled(queue);
        assertEmpty(rejected);
    }

    @ParameterizedTest
    @EnumSource
    void theRejectingRecovererDeadLetters(Kind kind) throws Exception {
        String rejected = queue();
        String queue = queueThatDeadLettersTo(rejected);
        listen(queue, kind, 3, new RejectAndDontRequeueRecoverer());
        assertThat(take(rejected).getMessageProperties().<String>getHeader("x-first-death-reason"))
                .isEqualTo("rejected");
        assertSettled(queue);
    }

    @ParameterizedTest
    @EnumSource
    void theRequeueingRecovererStartsOver(Kind kind) throws Exception {
        String queue = queue();
        listen(queue, kind, 3, new ImmediateRequeueMessageRecoverer());
        assertThat(next(wasRedelivered)).isTrue();
        assertSettled(queue);
    }

    @ParameterizedTest
    @EnumSource
    void theRepublishingRecovererSaysWhatFailedAndWhere(Kind kind) throws Exception {
        String exchange = directExchange();
        String errors = bind(queue(), exchange, "failed");
        String queue = queue();
        var recoverer = new RepublishMessageRecovererWithConfirms(rabbit, exchange, "failed", ConfirmType.CORRELATED);
        listen(queue, kind, 3, recoverer.includeStackTrace(true));
        var copy = take(errors);
        assertThat(text(copy)).isEqualTo("work");
        var headers = copy.getMessageProperties().getHeaders();
        assertThat(headers)
                .containsEntry("x-exception-message", "down")
                .containsEntry("x-original-exchange", "")
                .containsEntry("x-original-routingKey", queue);
        assertThat(headers.get("x-exception-stacktrace")).asString().contains("IllegalStateException: down");
        assertSettled(queue);
    }
}
