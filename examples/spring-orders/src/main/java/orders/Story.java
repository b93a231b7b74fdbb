package orders;

import static orders.Topology.CHECKS;
import static orders.Topology.PAYMENTS;
import static orders.Topology.REFUNDS;

import java.util.List;

/** What goes wrong with an order. That follows from its number, so the books know what to expect. */
enum Story {
    PAYS(CHECKS, PAYMENTS, "paid"),
    NOTICE_COMES_TWICE(CHECKS, PAYMENTS, "paid"),
    NOTICE_IS_LOST(CHECKS, "paid"),
    NEVER_PAYS(CHECKS, "cancelled"),
    /** After the refund the payment notice comes once more, under a new id. */
    IS_REFUNDED(CHECKS, PAYMENTS, REFUNDS, PAYMENTS, "paid", "refunded"),
    HANDLER_FAILS_AT_FIRST(CHECKS, PAYMENTS, "paid"),
    /** The notice is not JSON. */
    NOTICE_IS_POISON(CHECKS, "paid");

    private final List<String> effects;

    Story(String... effects) {
        this.effects = List.of(effects);
    }

    static Story of(int order) {
        int percentile = order % 100;
        if (percentile < 10) return NOTICE_COMES_TWICE;
        if (percentile < 20) return NOTICE_IS_LOST;
        if (percentile < 35) return NEVER_PAYS;
        if (percentile < 40) return IS_REFUNDED;
        if (percentile < 43) return HANDLER_FAILS_AT_FIRST;
        return percentile == 43 ? NOTICE_IS_POISON : PAYS;
    }

    /** The messages that must each be handled once, and then the states that the order goes through. */
    List<String> effects() {
        return effects;
    }

    String lastState() {
        return effects.get(effects.size() - 1);
    }
}
