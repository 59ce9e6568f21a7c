-- One visit to the demo's shop, as a pgbench script: an order is placed, and an earlier one is
-- shipped or cancelled.

\set customer random(1, 5000)
\set product random(1, 100)
\set quantity random(1, 3)
\set luck random(1, 10)

BEGIN;
INSERT INTO product_views (product_id) VALUES (:product);
INSERT INTO orders (customer_id) VALUES (:customer) RETURNING id AS placed \gset
INSERT INTO order_lines VALUES (:placed, :product, :quantity);
UPDATE products SET stock = stock - :quantity WHERE id = :product;
\if :luck > 1
UPDATE orders SET status = 'shipped' WHERE id = :placed - 50;
\else
DELETE FROM orders WHERE id = :placed - 50;
\endif
COMMIT;
