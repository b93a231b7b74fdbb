package orders;

import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.stereotype.Component;

/** The shop's tables. Every method acts in its caller's transaction. */
@Component
class Shop {
    static final int ITEMS = 32;
    static final int FIRST_STOCK = 1_000_000;

    private final JdbcTemplate database;

    Shop(JdbcTemplate database) {
        this.database = database;
        for (int item = 0; item < ITEMS; item++) {
            database.update("INSERT INTO stock VALUES (?, ?)", item, FIRST_STOCK);
        }
    }

    void place(int order) {
        database.update("INSERT INTO orders VALUES (?, 'unpaid')", order);
        addStock(order, -1);
    }

    void addStock(int order, int units) {
        database.update("UPDATE stock SET units = units + ? WHERE item = ?", units, order % ITEMS);
    }

    /** Returns whether the order was in the state {@code from}. So a late notice cannot undo a refund. */
    boolean changeState(int order, String from, String to) {
        boolean isChanged =
                database.update("UPDATE orders SET state = ? WHERE id = ? AND state = ?", to, order, from) == 1;
        if (isChanged) {
            record(order, to);
        }
        return isChanged;
    }

    /** The inbox. The id commits with the message's effects or not at all, so they are applied once. */
    boolean isNew(String messageId) {
        return database.update("INSERT INTO inbox VALUES (?) ON CONFLICT DO NOTHING", messageId) == 1;
    }

    void record(int order, String effect) {
        database.update("INSERT INTO effects VALUES (?, ?)", order, effect);
    }
}
