package orders;

import static org.assertj.core.api.Assertions.assertThat;

import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import org.junit.jupiter.api.Test;
import org.springframework.amqp.core.AcknowledgeMode;
import org.springframework.amqp.rabbit.listener.api.ChannelAwareMessageListener;
import org.springframework.amqp.support.converter.MessageConversionException;

class AcknowledgementTest extends BrokerTest {
    /** Runs the listener until it has had exactly these deliveries. */
    private void consume(String queue, AcknowledgeMode mode, ChannelAwareMessageListener listener, String... expected)
            throws InterruptedException {
        BlockingQueue<String> seen = new LinkedBlockingQueue<>();
        var container = container(queue, (message, channel) -> {
            try {
                listener.onMessage(message, channel);
            } finally {
                seen.add(text(message) + (message.getMessageProperties().isRedelivered() ? " again" : ""));
            }
        });
        container.setAcknowledgeMode(mode);
        container.setPrefetchCount(1);
        container.start();
        for (String delivery : expected) {
            assertThat(next(seen)).isEqualTo(delivery);
        }
        container.stop();
        assertThat(seen).isEmpty();
    }

    @Test
    void noneLosesAMessageWhoseHandlerFails() throws Exception {
        String queue = queue();
        put(queue, "lost");
        consume(queue, AcknowledgeMode.NONE, (message, channel) -> {
            throw new IllegalStateException("down");
        }, "lost");
        assertEmpty(queue);
    }

    @Test
    void manualKeepsAMessageUntilTheHandlerAcknowledgesIt() throws Exception {
        String queue = queue();
        put(queue, "nacked");
        put(queue, "forgotten");
        consume(queue, AcknowledgeMode.MANUAL, (message, channel) -> {
            var properties = message.getMessageProperties();
            if (properties.isRedelivered()) {
                channel.basicAck(properties.getDeliveryTag(), false);
            } else if (text(message).equals("nacked")) {
                channel.basicNack(properties.getDeliveryTag(), false, true);
            }
        }, "nacked", "nacked again", "forgotten");
        assertThat(text(take(queue))).isEqualTo("forgotten");
        assertEmpty(queue);
    }

    @Test
    void autoAcknowledgesSuccessRequeuesAFailureAndRejectsAFatalOne() throws Exception {
        String rejected = queue();
        String queue = queueThatDeadLettersTo(rejected);
        put(queue, "passing");
        put(queue, "fatal");
        put(queue, "fine"); // Last, since a container that is stopping requeues even a fatal failure.
        consume(queue, AcknowledgeMode.AUTO, (message, channel) -> {
            if (text(message).equals("fatal")) {
                throw new MessageConversionException("unreadable");
            } else if (text(message).equals("passing") && !message.getMessageProperties().isRedelivered()) {
                throw new IllegalStateException("down");
            }
        }, "passing", "passing again", "fatal", "fine");
        assertThat(text(take(rejected))).isEqualTo("fatal");
        assertEmpty(queue);
    }
}
