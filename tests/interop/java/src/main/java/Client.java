import static java.nio.charset.StandardCharsets.UTF_8;

import com.rabbitmq.client.Channel;
import com.rabbitmq.client.ConnectionFactory;
import com.rabbitmq.client.Delivery;
import com.rabbitmq.client.MessageProperties;
import com.rabbitmq.client.Recoverable;
import com.rabbitmq.client.RecoveryListener;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;

/** RabbitMQ's Java client, with its automatic recovery. README.md describes the input and output. */
public class Client {
    private static final PrintStream OUT = new PrintStream(System.out, true, UTF_8);

    public static void main(String[] arguments) throws Exception {
        var factory = new ConnectionFactory();
        factory.setUri(arguments[0]);
        factory.setNetworkRecoveryInterval(100);
        try (var connection = factory.newConnection()) {
            ((Recoverable) connection).addRecoveryListener(new RecoveryListener() {
                @Override
                public void handleRecoveryStarted(Recoverable recoverable) {}

                @Override
                public void handleRecovery(Recoverable recoverable) {
                    OUT.println("ready");
                }
            });
            Channel channel = connection.createChannel();
            channel.confirmSelect();
            channel.addReturnListener(back -> OUT.printf("returned %d %s %s%n",
                    back.getReplyCode(), back.getReplyText(), new String(back.getBody(), UTF_8)));
            channel.queueDeclare("work", true, false, false, null);
            channel.queueBind("work", "amq.direct", "work");
            channel.basicQos(10);
            channel.basicConsume("work", false, (tag, delivery) -> receive(channel, delivery), tag -> {});
            OUT.println("ready");

            var input = new BufferedReader(new InputStreamReader(System.in, UTF_8));
            for (String line; (line = input.readLine()) != null; ) {
                String[] words = line.split(" ");
                var properties = MessageProperties.PERSISTENT_TEXT_PLAIN;
                channel.basicPublish(words[0], words[1], true, properties, words[2].getBytes(UTF_8));
                OUT.println((channel.waitForConfirms() ? "confirmed " : "nacked ") + words[2]);
            }
        }
    }

    private static void receive(Channel channel, Delivery delivery) throws IOException {
        String text = new String(delivery.getBody(), UTF_8);
        boolean isRedelivered = delivery.getEnvelope().isRedeliver();
        if (isRedelivered || !text.equals("held")) {
            channel.basicAck(delivery.getEnvelope().getDeliveryTag(), false);
        }
        OUT.println((isRedelivered ? "redelivered " : "received ") + text);
    }
}
