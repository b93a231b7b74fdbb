package orders;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import java.io.IOException;
import java.util.concurrent.LinkedBlockingQueue;
import org.junit.jupiter.api.Test;
import org.springframework.amqp.AmqpIOException;
import org.springframework.amqp.core.AcknowledgeMode;
import org.springframework.amqp.core.Message;
import org.springframework.amqp.rabbit.connection.ConnectionFactory;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.boot.rabbitmq.autoconfigure.RabbitConnectionDetails;

class ConnectionTest extends BrokerTest {
    @Autowired RabbitConnectionDetails broker;
    private FlakyNetwork network;

    private ConnectionFactory connectionsThatFail(int times) throws IOException {
        network = new FlakyNetwork(broker.getFirstAddress().host(), broker.getFirstAddress().port(), times);
        afterwards(network::close);
        var factory = newConnections();
        factory.setAddresses(network.address());
        return factory;
    }

    @Test
    void aPublishIsRetriedUntilItConnects() throws Exception {
        String queue = queue();
        newTemplate(connectionsThatFail(2)).send(queue, message("at last"));
        assertThat(text(take(queue))).isEqualTo("at last");
        assertThat(network.attempts()).isEqualTo(3);
    }

    @Test
    void aPublishFailsOnceTheRetriesRunOut() throws Exception {
        var template = newTemplate(connectionsThatFail(Integer.MAX_VALUE));
        assertThatThrownBy(() -> template.send("anywhere", message("never"))).isInstanceOf(AmqpIOException.class);
        assertThat(network.attempts()).isEqualTo(5);
    }

    @Test
    void aListenerReconnectsAndGetsWhatItHadNotAcknowledged() throws Exception {
        String queue = queue();
        var seen = new LinkedBlockingQueue<Message>();
        var container = container(queue, (message, channel) -> seen.add(message));
        container.setConnectionFactory(connectionsThatFail(0));
        container.setAcknowledgeMode(AcknowledgeMode.MANUAL);
        container.setRecoveryInterval(50);
        afterwards(container::stop); // Before its network goes.
        container.start();
        put(queue, "twice");
        assertThat(next(seen).getMessageProperties().isRedelivered()).isFalse();
        network.cut();
        assertThat(next(seen).getMessageProperties().isRedelivered()).isTrue();
    }
}
