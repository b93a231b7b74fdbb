package orders;

import static orders.Topology.PAYMENTS;

import org.springframework.amqp.core.MessageBuilder;
import org.springframework.amqp.core.MessageProperties;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.stereotype.Component;

/** Knows who has paid, but repeats, loses and garbles its notices. */
@Component
record PaymentService(JdbcTemplate database, Outbox outbox, RabbitTemplate rabbit, Topology topology) {
    void pay(int order) {
        database.update("INSERT INTO payments VALUES (?)", order);
        switch (Story.of(order)) {
            case NOTICE_IS_LOST -> {}
            case NOTICE_COMES_TWICE -> {
                outbox.add(PAYMENTS, order);
                outbox.add(PAYMENTS, order);
            }
            case NOTICE_IS_POISON -> {
                var poison = MessageBuilder.withBody("<html>".getBytes()).setMessageId("poison-" + order);
                poison.setContentType(MessageProperties.CONTENT_TYPE_JSON);
                rabbit.send(topology.exchange(), PAYMENTS, poison.build());
            }
            default -> outbox.add(PAYMENTS, order);
        }
    }

    void refund(int order) {
        outbox.add(PAYMENTS, order, "late-" + order);
    }

    boolean hasPaid(int order) {
        return database.queryForObject("SELECT COUNT(*) > 0 FROM payments WHERE order_id = ?", Boolean.class, order);
    }
}
