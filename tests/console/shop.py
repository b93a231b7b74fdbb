"""A small shop's messaging, with something to see on every page."""

import json

STACK_TRACE = """org.springframework.amqp.rabbit.support.ListenerExecutionFailedException: Listener method threw exception
\tat org.springframework.amqp.rabbit.listener.adapter.MessagingMessageListenerAdapter.invokeHandler(MessagingMessageListenerAdapter.java:286)
\tat java.base/java.lang.Thread.run(Thread.java:840)
Caused by: java.lang.IllegalStateException: no stock for sku 4711
\tat com.example.shop.Stock.reserve(Stock.java:42)
\tat com.example.shop.OrderListener.onOrder(OrderListener.java:19)
\t... 2 more
"""  # noqa: E501


def spring_failure(exchange, key):
    """The headers that `RepublishMessageRecoverer` adds."""
    return {
        "x-exception-stacktrace": STACK_TRACE,
        "x-exception-message": "no stock for sku 4711",
        "x-original-exchange": exchange,
        "x-original-routingKey": key,
    }


def order(number):
    body = {"order": 1_834_567_890_123_456_001 + number, "paid": True, "items": [{"sku": "4711", "name": "茶壶"}]}
    properties = {"message_id": f"order-{number}", "content_type": "application/json", "delivery_mode": 2}
    return {"body": json.dumps(body, ensure_ascii=False, separators=(",", ":")), **properties}


def open_shop(ch, api):
    ch.exchange("fanout", name="shop.fallback")
    ch.exchange("topic", {"alternate-exchange": "shop.fallback"}, name="shop")
    ch.exchange("direct", name="shop.dlx")
    ch.exchange("direct", name="billing")
    ch.exchange("x-delayed-message", {"x-delayed-type": "direct"}, name="reminders")
    retry = {"x-delayed-retry-type": "all", "x-delayed-retry-min": 1000}
    for queue, arguments, exchange, key in (
        ("orders", {"x-dead-letter-exchange": "shop.dlx", "x-dead-letter-routing-key": "orders"}, "shop", "order.*"),
        ("payments", {"x-dead-letter-exchange": "shop.dlx", "x-dead-letter-routing-key": "pay"}, "shop", "payment.#"),
        ("emails", {"x-dead-letter-exchange": "mail.dlx", **retry}, "reminders", "email"),
        ("invoices", {"x-queue-type": "quorum"}, "billing", "invoice.created"),
        ("orders.failed", {}, "shop.dlx", "orders"),
        ("unmatched", {}, "shop.fallback", ""),
    ):
        ch.bind(ch.queue(arguments, name=queue), exchange, key)
    api.policy("/", {"max-length": 100_000, "overflow": "reject-publish"}, "^orders$", "queues", name="bounded")
    api.write("vhosts", "staging", json={"description": "Before it goes live"})
    api.write("users", "shop-app", json={"password": "secret", "tags": ""})
    api.permit("/", "shop-app", configure="^shop", write=".*", read="^orders")

    for number in range(1, 6):
        ch.publish("shop", "order.created", **order(number))
        ch.publish("reminders", "email", **order(number), headers={"x-delay": number * 900_000})
    ch.reject_next("orders")
    ch.publish("shop.dlx", "orders", **order(6), headers=spring_failure("shop", "order.created"))
    ch.publish("shop.dlx", "orders", bytes(range(70)))
    for number in (7, 8):
        ch.publish("shop", "payment.card", **order(number))
        ch.reject_next("payments")
    ch.publish("billing", "Invoice.created", **order(1))
    ch.qos(2)
    ch.consume("orders", "order-worker")
