-- The demo's shop, with a year of orders behind it.

CREATE TYPE order_status AS ENUM ('placed', 'shipped');

CREATE TABLE customers (
    id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    email text NOT NULL UNIQUE,
    city text,
    joined date NOT NULL DEFAULT current_date
);

CREATE TABLE products (
    id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name text NOT NULL,
    price numeric(8, 2) NOT NULL CHECK (price > 0),
    stock integer NOT NULL,
    details jsonb
);

CREATE TABLE orders (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    customer_id integer NOT NULL REFERENCES customers,
    status order_status NOT NULL DEFAULT 'placed',
    placed_at timestamptz NOT NULL DEFAULT now()
);

CREATE TABLE order_lines (
    order_id bigint REFERENCES orders ON DELETE CASCADE,
    product_id integer REFERENCES products,
    quantity integer NOT NULL,
    PRIMARY KEY (order_id, product_id)
);

-- No key: rows may repeat.
CREATE TABLE product_views (
    product_id integer NOT NULL,
    viewed_at timestamptz NOT NULL DEFAULT now()
);

INSERT INTO customers (email, city, joined)
SELECT format('customer%s@example.com', n),
       (ARRAY['Lisboa', 'Kraków', 'São Paulo', '京都', 'Nairobi', NULL])[1 + n % 6],
       current_date - 365 - n % 900
FROM generate_series(1, 5000) n;

INSERT INTO products (name, price, stock, details)
SELECT format('%s %s, size %s', colour, thing, size), 4.99 + length(thing) * size, 10000,
       jsonb_build_object('colour', colour, 'size', size)
FROM unnest(ARRAY['red', 'green', 'blue', 'black', 'white']) colour,
     unnest(ARRAY['mug', 'teapot', 'bowl', 'vase', 'jug']) thing,
     generate_series(1, 4) size;

INSERT INTO orders (customer_id, status, placed_at)
SELECT 1 + n * 7 % 5000, 'shipped', now() - (20000 - n) * interval '26 minutes'
FROM generate_series(1, 20000) n;

INSERT INTO order_lines
SELECT id, 1 + (id * 13 + line) % 100, line FROM orders, generate_series(1, 2) line;

INSERT INTO product_views
SELECT product_id, placed_at FROM order_lines JOIN orders ON id = order_id;

CREATE INDEX ON orders (customer_id);
ANALYZE customers, products, orders, order_lines, product_views;
