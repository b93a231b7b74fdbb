package orders;

import static org.assertj.core.api.Assertions.assertThat;

import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.NullSource;
import org.junit.jupiter.params.provider.ValueSource;
import org.springframework.amqp.core.AnonymousQueue;
import org.springframework.amqp.core.Message;
import org.springframework.amqp.core.Queue;
import org.springframework.amqp.rabbit.annotation.RabbitListener;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.context.annotation.Bean;

/** The converter and a client in another language understand each other. */
class JsonTest extends BrokerTest {
    record Parcel(long order, String city) {}

    private static final Parcel PARCEL = new Parcel(7, "杭州");
    private static final String JSON = "{\"order\":7,\"city\":\"杭州\"}";

    static class Listener {
        final BlockingQueue<Parcel> received = new LinkedBlockingQueue<>();

        @Bean
        static Queue parcels() {
            return new AnonymousQueue();
        }

        @RabbitListener(queues = "#{@parcels.name}")
        void receive(Parcel parcel) {
            received.add(parcel);
        }
    }

    @Autowired Listener listener;
    @Autowired Queue parcels;

    /** What the Rust client's {@code Message::json} makes, with or without {@code type_id}. */
    private static Message fromRust(String typeId) {
        var message = message(JSON);
        message.getMessageProperties().setContentType("application/json");
        message.getMessageProperties().setContentEncoding("UTF-8");
        if (typeId != null) {
            message.getMessageProperties().setHeader("__TypeId__", typeId);
        }
        return message;
    }

    @ParameterizedTest
    @NullSource
    @ValueSource(strings = {"orders.JsonTest$Parcel", "unknown.Parcel"})
    void aListenerReadsTheTypeOfItsParameter(String typeId) throws Exception {
        publish("", parcels.getName(), fromRust(typeId));
        assertThat(next(listener.received)).isEqualTo(PARCEL);
    }

    @Test
    void withoutAListenerTheHeaderNamesTheType() throws Exception {
        String queue = queue();
        publish("", queue, fromRust("orders.JsonTest$Parcel"));
        assertThat(rabbit.receiveAndConvert(queue)).isEqualTo(PARCEL);
    }

    @Test
    void writesPlainJson() {
        String queue = queue();
        rabbit.convertAndSend(queue, PARCEL);
        var message = take(queue);
        assertThat(text(message)).isEqualTo(JSON);
        assertThat(message.getMessageProperties().getContentType()).isEqualTo("application/json");
        assertThat(message.getMessageProperties().getContentEncoding()).isEqualTo("UTF-8");
    }

    @Test
    void generatesAnIdForEachMessage() {
        String queue = queue();
        rabbit.convertAndSend(queue, PARCEL);
        rabbit.convertAndSend(queue, PARCEL);
        String first = take(queue).getMessageProperties().getMessageId();
        assertThat(first).isNotBlank();
        assertThat(take(queue).getMessageProperties().getMessageId()).isNotBlank().isNotEqualTo(first);
    }
}
