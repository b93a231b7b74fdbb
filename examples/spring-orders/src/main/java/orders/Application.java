package orders;

import org.springframework.amqp.rabbit.connection.CachingConnectionFactory.ConfirmType;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.amqp.rabbit.retry.MessageRecoverer;
import org.springframework.amqp.rabbit.retry.RepublishMessageRecovererWithConfirms;
import org.springframework.amqp.support.converter.JacksonJsonMessageConverter;
import org.springframework.amqp.support.converter.MessageConverter;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.context.annotation.Bean;
import org.springframework.scheduling.annotation.EnableScheduling;

/** An order service that keeps its books straight through duplicates, lost notices and failing handlers. */
@SpringBootApplication
@EnableScheduling
public class Application {
    public static void main(String[] arguments) throws InterruptedException {
        var context = SpringApplication.run(Application.class, arguments);
        boolean isBalanced;
        try (context) {
            context.getBean(Customers.class).placeOrders();
            isBalanced = context.getBean(Books.class).audit();
        }
        System.exit(isBalanced ? 0 : 1);
    }

    @Bean
    MessageConverter json() {
        var converter = new JacksonJsonMessageConverter("orders");
        converter.setCreateMessageIds(true);
        return converter;
    }

    /** The original is acknowledged only once its copy in the error queue is confirmed. */
    @Bean
    MessageRecoverer recoverer(RabbitTemplate rabbit, Topology topology) {
        return new RepublishMessageRecovererWithConfirms(
                rabbit, topology.exchange(), Topology.ERRORS, ConfirmType.CORRELATED);
    }
}
