package orders;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import java.net.URI;
import java.net.URLEncoder;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpRequest.BodyPublishers;
import java.net.http.HttpResponse.BodyHandlers;
import java.time.Duration;
import java.util.Base64;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.springframework.amqp.core.ExchangeBuilder;
import org.springframework.amqp.core.QueueBuilder;
import org.springframework.beans.factory.annotation.Value;
import tools.jackson.databind.json.JsonMapper;

class TopologyTest extends BrokerTest {
    @Value("${management.url:http://localhost:15672}") String managementUrl;

    /** Calls the HTTP API on something in the application's virtual host. */
    private String call(String verb, String collection, String name, String json) throws Exception {
        var settings = connections.getRabbitConnectionFactory();
        String vhost = URLEncoder.encode(settings.getVirtualHost(), UTF_8).replace("+", "%20");
        byte[] login = (settings.getUsername() + ":" + settings.getPassword()).getBytes(UTF_8);
        var uri = URI.create(String.join("/", managementUrl, "api", collection, vhost, name));
        var request = HttpRequest.newBuilder(uri)
                .header("Authorization", "Basic " + Base64.getEncoder().encodeToString(login))
                .header("Content-Type", "application/json")
                .timeout(Duration.ofMillis(TIMEOUT_MS))
                .method(verb, BodyPublishers.ofString(json));
        var client = HttpClient.newBuilder().version(HttpClient.Version.HTTP_1_1).build();
        var response = client.send(request.build(), BodyHandlers.ofString());
        assertThat(response.statusCode()).as(response.body()).isBetween(200, 204);
        return response.body();
    }

    private String internalExchange() {
        return exchange(ExchangeBuilder.fanoutExchange(uniqueName()).internal());
    }

    private void assertCatchesAMistypedKey(String exchange, String alternate) throws Exception {
        String caught = bind(queue(), alternate, "");
        var outcome = publish(exchange, "mistyped", message("astray"));
        assertThat(outcome.getFuture().get().ack()).isTrue();
        assertThat(outcome.getReturned()).isNull();
        assertThat(take(caught).getMessageProperties().getReceivedRoutingKey()).isEqualTo("mistyped");
    }

    @Test
    void anInternalAlternateExchangeByArgument() throws Exception {
        String alternate = internalExchange();
        String exchange = exchange(ExchangeBuilder.directExchange(uniqueName()).alternate(alternate));
        assertCatchesAMistypedKey(exchange, alternate);
    }

    @Test
    void anInternalAlternateExchangeByPolicy() throws Exception {
        String alternate = internalExchange();
        String exchange = directExchange();
        assertThat(publish(exchange, "mistyped", message("too early")).getReturned()).isNotNull();
        call("PUT", "policies", exchange, """
                {"pattern": "^%s$", "apply-to": "exchanges", "definition": {"alternate-exchange": "%s"}}
                """.formatted(exchange, alternate));
        afterwards(() -> call("DELETE", "policies", exchange, ""));
        assertCatchesAMistypedKey(exchange, alternate);
    }

    @Test
    void anInternalExchangeRefusesAPublisher() throws Exception {
        // A bare channel, since Spring's nack gives the broker's reason only if it wins a race with its own close.
        var channel = connections.createConnection().getDelegate().createChannel();
        channel.confirmSelect();
        channel.basicPublish(internalExchange(), "", null, new byte[0]);
        assertThatThrownBy(() -> channel.waitForConfirms(TIMEOUT_MS)).hasMessageContaining("ACCESS_REFUSED");
    }

    @Test
    void aLazyQueueKeepsItsModeAndItsOrder() throws Exception {
        String queue = queue(QueueBuilder::lazy);
        var texts = List.of("first", "second", "third");
        for (String text : texts) {
            put(queue, text);
        }
        var description = JsonMapper.shared().readTree(call("GET", "queues", queue, ""));
        assertThat(description.at("/arguments/x-queue-mode").asString()).isEqualTo("lazy");
        texts.forEach(text -> assertThat(text(rabbit.receive(queue))).isEqualTo(text));
    }

    @Test
    void aDelayByTtlAndDeadLettering() throws Exception {
        String due = queue();
        String waiting = queueThatDeadLettersTo(due);
        var message = message("later");
        message.getMessageProperties().setExpiration("500");
        long sentAt = System.nanoTime();
        publish("", waiting, message);
        var properties = take(due).getMessageProperties();
        assertThat(Duration.ofNanos(System.nanoTime() - sentAt)).isGreaterThanOrEqualTo(Duration.ofMillis(500));
        assertThat(properties.<String>getHeader("x-first-death-reason")).isEqualTo("expired");
        assertThat(properties.<String>getHeader("x-first-death-queue")).isEqualTo(waiting);
    }
}
