package orders;

import static org.assertj.core.api.Assertions.assertThat;

import java.util.List;
import java.util.concurrent.LinkedBlockingQueue;
import org.junit.jupiter.api.Test;
import org.springframework.amqp.core.QueueBuilder.Overflow;
import org.springframework.amqp.core.ReturnedMessage;
import org.springframework.amqp.rabbit.connection.CachingConnectionFactory.ConfirmType;
import org.springframework.amqp.rabbit.connection.CorrelationData;
import org.springframework.amqp.rabbit.core.RabbitTemplate;

class ConfirmTest extends BrokerTest {
    private RabbitTemplate template(ConfirmType type) {
        var factory = newConnections();
        factory.setPublisherConfirmType(type);
        return newTemplate(factory);
    }

    private String queueForOne() {
        return queue(builder -> builder.maxLength(1).overflow(Overflow.rejectPublish));
    }

    @Test
    void noneDeliversButNeverAnswers() {
        String queue = queue();
        var outcome = new CorrelationData();
        var template = template(ConfirmType.NONE);
        template.send("", queue, message("unconfirmed"), outcome);
        assertThat(text(take(queue))).isEqualTo("unconfirmed");
        assertThat(outcome.getFuture()).isNotDone();
        // The client numbers the publishes of a channel only in confirm mode.
        assertThat(template.<Long>execute(channel -> channel.getNextPublishSeqNo())).isZero();
    }

    @Test
    void simpleAnswersTheCallerThatWaitsAndIgnoresCorrelationData() {
        String queue = queueForOne();
        var template = template(ConfirmType.SIMPLE);
        for (boolean fits : List.of(true, false)) {
            var outcome = new CorrelationData();
            boolean isConfirmed = template.invoke(operations -> {
                operations.send("", queue, message("fits: " + fits), outcome);
                return operations.waitForConfirms(TIMEOUT_MS);
            });
            assertThat(isConfirmed).isEqualTo(fits);
            assertThat(outcome.getFuture()).isNotDone();
        }
        assertThat(text(take(queue))).isEqualTo("fits: true");
    }

    @Test
    void correlatedAnswersEachPublish() throws Exception {
        String queue = queueForOne();
        var answers = new LinkedBlockingQueue<String>();
        var template = template(ConfirmType.CORRELATED);
        template.setConfirmCallback((data, isAck, cause) -> answers.add(data.getId() + (isAck ? " ack" : " nack")));
        var first = new CorrelationData("first");
        var second = new CorrelationData("second");
        template.invoke(operations -> {
            operations.send("", queue, message("fits"), first);
            operations.send("", queue, message("overflows"), second);
            return null;
        });
        assertThat(List.of(next(answers), next(answers))).containsExactlyInAnyOrder("first ack", "second nack");
        assertThat(first.getFuture().get().ack()).isTrue();
        assertThat(second.getFuture().get().ack()).isFalse();
    }

    @Test
    void correlatedNacksAPublishToAMissingExchange() throws Exception {
        assertThat(publish(uniqueName(), "key", message("astray")).getFuture().get().ack()).isFalse();
    }

    @Test
    void anUnroutableMessageIsReturnedAndThenConfirmed() throws Exception {
        String exchange = directExchange();
        var returns = new LinkedBlockingQueue<ReturnedMessage>();
        rabbit = template(ConfirmType.CORRELATED);
        rabbit.setReturnsCallback(returns::add);
        var outcome = publish(exchange, "mistyped", message("astray"));
        assertThat(outcome.getFuture().get().ack()).isTrue();
        assertThat(outcome.getReturned()).isNotNull();

        var returned = next(returns);
        assertThat(returned.getReplyCode()).isEqualTo(312);
        assertThat(returned.getReplyText()).isEqualTo("NO_ROUTE");
        assertThat(returned.getExchange()).isEqualTo(exchange);
        assertThat(returned.getRoutingKey()).isEqualTo("mistyped");
        assertThat(text(returned.getMessage())).isEqualTo("astray");
    }
}
