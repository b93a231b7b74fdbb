package docs;

import java.time.Duration;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.boot.ApplicationRunner;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.context.annotation.Bean;

/** Calls the classes that the docs show, and listens until it is ended. */
@SpringBootApplication
public class Application {
    public static void main(String[] arguments) {
        SpringApplication.run(Application.class, arguments);
    }

    @Bean
    ApplicationRunner scenario(RabbitTemplate rabbit, Offers offers, Orders orders, Payments payments) {
        return arguments -> {
            offers.send("all day", Duration.ofDays(1));
            offers.send("flash", Duration.ofMillis(300));
            orders.placed("order-1", Duration.ofMinutes(30));
            orders.placed("order-2", Duration.ofDays(40));
            orders.paid("order-1");
            orders.placed("order-3", Duration.ofMillis(300));
            payments.send("payment-1", "first");
            payments.send("payment-1", "resent");
            rabbit.convertAndSend("mail", "hello");
            System.out.println("all sent");
        };
    }
}
