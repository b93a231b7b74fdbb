package orders;

/** The body of every message. */
record Notice(int order) {}
