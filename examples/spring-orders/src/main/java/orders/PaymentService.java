package orders;

import static orders.Topology.PAYMENTS;

import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.stereotype.Component;

/** Knows who has paid, but repeats, loses and garbles its notices. */
@Component
record PaymentService(JdbcTemplate database, Outbox outbox) {
    void pay(int order) {
        database.update("INSERT INTO payments VALUES (?)", order);
        switch (Story.of(order)) {
            case NOTICE_IS_LOST -> {}
            case NOTICE_COMES_TWICE -> {
                outbox.add(PAYMENTS, order);
                outbox.add(PAYMENTS, order);
            }
            case NOTICE_IS_POISON -> outbox.addGarbled(PAYMENTS, order);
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
