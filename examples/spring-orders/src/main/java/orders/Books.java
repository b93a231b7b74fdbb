package orders;

import com.rabbitmq.client.GetResponse;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.function.Predicate;
import java.util.stream.IntStream;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.beans.factory.annotation.Value;
import org.springframework.jdbc.core.DataClassRowMapper;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.stereotype.Component;

/** Compares what happened to every order with what its story calls for. */
@Component
record Books(
        @Value("${orders.count}") int orders,
        @Value("${orders.check-after}") Duration checkAfter,
        JdbcTemplate database,
        RabbitTemplate rabbit,
        Topology topology,
        Warehouse warehouse) {

    /** The books are closed once nothing has happened for this long, or for the longer time if they are off. */
    private static final Duration QUIET = Duration.ofSeconds(1);
    private static final Duration PATIENCE = Duration.ofSeconds(30);

    record Line(String label, long found, long expected) {
        boolean isBalanced() {
            return found == expected;
        }
    }

    record Effect(int orderId, String effect) {}

    record Order(int id, String state) {}

    /** Waits for the work to end, prints the books, and returns whether they balance. */
    boolean audit() throws InterruptedException {
        List<Line> lines = lines();
        for (long changedAt = System.nanoTime(); System.nanoTime() - changedAt < patienceFor(lines).toNanos(); ) {
            Thread.sleep(QUIET.toMillis() / 2);
            List<Line> latest = lines();
            if (!latest.equals(lines)) {
                lines = latest;
                changedAt = System.nanoTime();
            }
        }
        System.out.printf("%-20s%10s%10s%n", "", "found", "expected");
        lines.forEach(line -> System.out.printf("%-20s%10d%10d%n", line.label(), line.found(), line.expected()));
        System.out.println(balance(lines) ? "The books balance." : "The books DO NOT balance.");
        return balance(lines);
    }

    List<Line> lines() {
        var found = database.query("SELECT * FROM effects", new DataClassRowMapper<>(Effect.class));
        var placed = database.query("SELECT * FROM orders", new DataClassRowMapper<>(Order.class));
        var expected = new ArrayList<Effect>();
        for (int order = 0; order < orders; order++) {
            for (String effect : Story.of(order).effects()) {
                expected.add(new Effect(order, effect));
            }
        }
        long inStock = database.queryForObject("SELECT SUM(units) FROM stock", Long.class);
        long failing = count(story -> story == Story.HANDLER_FAILS_AT_FIRST);
        long sold = count(story -> story.lastState().equals("paid"));
        long astray = placed.stream().filter(order -> !order.state().equals(Story.of(order.id()).lastState())).count();
        return List.of(
                new Line("orders placed", placed.size(), orders),
                line("payment notices", Topology.PAYMENTS, found, expected),
                line("delayed checks", Topology.CHECKS, found, expected),
                line("marked paid", "paid", found, expected),
                line("cancelled", "cancelled", found, expected),
                line("refunded", "refunded", found, expected),
                new Line("handler failures", warehouse.failures(), failing * Warehouse.FAILURES_PER_ORDER),
                new Line("in the error queue", errors(), count(story -> story == Story.NOTICE_IS_POISON)),
                new Line("units out of stock", Shop.ITEMS * Shop.FIRST_STOCK - inStock, sold),
                new Line("effects missing", surplus(expected, found), 0),
                new Line("effects repeated", surplus(found, expected), 0),
                new Line("in a wrong state", astray, 0));
    }

    /** Counts ids: a connection that is cut between the republish and the acknowledgement leaves a second copy. */
    private int errors() {
        return rabbit.execute(channel -> {
            var ids = new HashSet<String>();
            for (GetResponse next; (next = channel.basicGet(topology.queue(Topology.ERRORS), false)) != null; ) {
                ids.add(next.getProps().getMessageId());
            }
            channel.basicRecover(true);
            return ids.size();
        });
    }

    private Duration patienceFor(List<Line> lines) {
        return balance(lines) ? QUIET : PATIENCE.plus(checkAfter);
    }

    private long count(Predicate<Story> wanted) {
        return IntStream.range(0, orders).mapToObj(Story::of).filter(wanted).count();
    }

    private static boolean balance(List<Line> lines) {
        return lines.stream().allMatch(Line::isBalanced);
    }

    private static Line line(String label, String effect, List<Effect> found, List<Effect> expected) {
        Predicate<Effect> matches = candidate -> candidate.effect().equals(effect);
        return new Line(label, found.stream().filter(matches).count(), expected.stream().filter(matches).count());
    }

    private static long surplus(List<Effect> more, List<Effect> less) {
        Map<Effect, Long> difference = new HashMap<>();
        more.forEach(effect -> difference.merge(effect, 1L, Long::sum));
        less.forEach(effect -> difference.merge(effect, -1L, Long::sum));
        return difference.values().stream().mapToLong(count -> Math.max(count, 0)).sum();
    }
}
