package orders;

import org.springframework.beans.factory.annotation.Value;
import org.springframework.stereotype.Component;
import org.springframework.transaction.support.TransactionTemplate;

@Component
record Customers(
        @Value("${orders.count}") int orders,
        TransactionTemplate transaction,
        Shop shop,
        Outbox outbox,
        PaymentService payments) {

    void placeOrders() {
        for (int order = 0; order < orders; order++) {
            place(order);
        }
    }

    private void place(int order) {
        transaction.executeWithoutResult(status -> {
            shop.place(order);
            outbox.add(Topology.WAITING, order);
            // In the same transaction only so that no check overtakes a payment, however slow the machine.
            if (Story.of(order) != Story.NEVER_PAYS) {
                payments.pay(order);
            }
        });
    }
}
