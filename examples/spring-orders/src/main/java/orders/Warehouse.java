package orders;

import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicInteger;
import org.springframework.stereotype.Component;

/** A service that fails for some orders at first, after the handler has written to the database. */
@Component
class Warehouse {
    static final int FAILURES_PER_ORDER = 2;

    private final Map<Integer, Integer> attempts = new ConcurrentHashMap<>();
    private final AtomicInteger failures = new AtomicInteger();

    void ask(int order) {
        if (Story.of(order) == Story.HANDLER_FAILS_AT_FIRST
                && attempts.merge(order, 1, Integer::sum) <= FAILURES_PER_ORDER) {
            failures.incrementAndGet();
            throw new IllegalStateException("the warehouse did not answer");
        }
    }

    int failures() {
        return failures.get();
    }
}
