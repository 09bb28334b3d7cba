-- Everyone buys the same item, whose row stays locked until the commit.
BEGIN;
UPDATE stock SET sold = sold + 1 WHERE item = 1;
INSERT INTO orders (item) VALUES (1);
COMMIT;
