CREATE TABLE stock (item INT PRIMARY KEY, units INT NOT NULL);
CREATE TABLE orders (id INT PRIMARY KEY, state VARCHAR NOT NULL);
CREATE TABLE inbox (message_id VARCHAR PRIMARY KEY);
CREATE TABLE outbox (
  position BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  routing_key VARCHAR NOT NULL,
  message_id VARCHAR NOT NULL,
  order_id INT NOT NULL,
  garbled BOOLEAN NOT NULL
);
-- Stands for the payment service.
CREATE TABLE payments (order_id INT PRIMARY KEY);
-- Has no key, so that an effect applied twice would show.
CREATE TABLE effects (order_id INT NOT NULL, effect VARCHAR NOT NULL);
