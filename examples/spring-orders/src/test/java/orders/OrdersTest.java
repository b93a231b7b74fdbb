package orders;

import static org.assertj.core.api.Assertions.assertThat;

import org.junit.jupiter.api.Test;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.jdbc.core.JdbcTemplate;

class OrdersTest extends BrokerTest {
    @Autowired Customers customers;
    @Autowired Books books;
    @Autowired JdbcTemplate database;

    @Test
    void theBooksBalanceAndWouldShowAMistake() throws InterruptedException {
        customers.placeOrders();
        assertThat(books.audit()).as("the books balance").isTrue();

        // One order's notice is applied twice and another's never, which leaves the total as it was.
        database.update("UPDATE effects SET order_id = 0 WHERE order_id = 1 AND effect = 'payments'");
        database.update("UPDATE orders SET state = 'unpaid' WHERE id = 2");
        database.update("UPDATE stock SET units = units + 1 WHERE item = 3");
        assertThat(books.lines())
                .filteredOn(line -> !line.isBalanced())
                .extracting(Books.Line::label)
                .containsExactly("units out of stock", "effects missing", "effects repeated", "in a wrong state");
    }
}
