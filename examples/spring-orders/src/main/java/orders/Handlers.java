package orders;

import static orders.Topology.CHECKS;
import static orders.Topology.PAYMENTS;
import static orders.Topology.REFUNDS;
import static org.springframework.amqp.support.AmqpHeaders.MESSAGE_ID;

import org.springframework.amqp.rabbit.annotation.RabbitListener;
import org.springframework.messaging.handler.annotation.Header;
import org.springframework.stereotype.Component;
import org.springframework.transaction.annotation.Transactional;

/** The consumers. Each acts in one transaction, which also holds the message's id and whatever it sends. */
@Component
@Transactional
class Handlers {
    private final Shop shop;
    private final Outbox outbox;
    private final PaymentService payments;
    private final Warehouse warehouse;

    Handlers(Shop shop, Outbox outbox, PaymentService payments, Warehouse warehouse) {
        this.shop = shop;
        this.outbox = outbox;
        this.payments = payments;
        this.warehouse = warehouse;
    }

    @RabbitListener(queues = "#{@topology.queue('payments')}")
    void paid(Notice notice, @Header(MESSAGE_ID) String id) {
        if (admit(PAYMENTS, notice, id)) {
            markPaid(notice.order());
            warehouse.ask(notice.order());
        }
    }

    /** A notice can be lost, so only the payment service can say that an order is unpaid. */
    @RabbitListener(queues = "#{@topology.queue('checks')}")
    void check(Notice notice, @Header(MESSAGE_ID) String id) {
        if (!admit(CHECKS, notice, id)) {
            return;
        }
        if (payments.hasPaid(notice.order())) {
            markPaid(notice.order());
        } else if (shop.changeState(notice.order(), "unpaid", "cancelled")) {
            shop.addStock(notice.order(), 1);
        }
    }

    @RabbitListener(queues = "#{@topology.queue('refunds')}")
    void refund(Notice notice, @Header(MESSAGE_ID) String id) {
        if (admit(REFUNDS, notice, id) && shop.changeState(notice.order(), "paid", "refunded")) {
            shop.addStock(notice.order(), 1);
            payments.refund(notice.order());
        }
    }

    private boolean admit(String key, Notice notice, String id) {
        boolean isNew = shop.isNew(id);
        // Nothing but the inbox keeps this from being written twice.
        if (isNew) {
            shop.record(notice.order(), key);
        }
        return isNew;
    }

    private void markPaid(int order) {
        if (shop.changeState(order, "unpaid", "paid") && Story.of(order) == Story.IS_REFUNDED) {
            outbox.add(REFUNDS, order);
        }
    }
}
