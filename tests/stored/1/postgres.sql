CREATE SCHEMA lockstep;
CREATE TYPE public.mood AS ENUM (
    'calm'
);
CREATE FUNCTION lockstep.wrong_row_count(touched bigint) RETURNS void
    LANGUAGE plpgsql
    AS $$ BEGIN RAISE SQLSTATE 'LK001' USING MESSAGE = CASE touched WHEN 0 THEN 'the target has no such row' ELSE 'the target has more than one such row' END; END $$;
CREATE TABLE lockstep.pipelines (
    pipeline character varying(63) NOT NULL,
    format bigint NOT NULL,
    source text NOT NULL,
    loaded bigint NOT NULL,
    csn bigint NOT NULL,
    trail_file bigint NOT NULL,
    trail_rba bigint NOT NULL
);
CREATE TABLE lockstep.steps (
    pipeline character varying(63) NOT NULL,
    step character varying(32) NOT NULL
);
CREATE TABLE lockstep.tables (
    table_schema character varying(255) NOT NULL,
    table_name character varying(255) NOT NULL,
    pipeline character varying(63) NOT NULL,
    number bigint NOT NULL,
    created bigint NOT NULL,
    retired bigint DEFAULT 0 NOT NULL,
    revised bigint DEFAULT 0 NOT NULL,
    cut bigint,
    rows_loaded bigint,
    edition bigint DEFAULT 0 NOT NULL,
    settled bigint DEFAULT 0 NOT NULL,
    adopted bigint DEFAULT 0 NOT NULL
);
CREATE TABLE public.items (
    id integer NOT NULL,
    name character varying(9),
    body text
);
ALTER TABLE ONLY public.items ALTER COLUMN body SET STORAGE EXTERNAL;
CREATE TABLE public.stock (
    n integer
);
CREATE TABLE public.visits (
    n integer
);
INSERT INTO lockstep.pipelines VALUES ('lockstep_9e7c50424d4f', 1, 'postgres/7726275413744228425/16385', 1, 31093552, 0, 559);
INSERT INTO lockstep.pipelines VALUES ('import_cuts_f2780087a27940ef', 1, 'postgres/7726275413744228425/16385', 0, 0, 0, 0);
INSERT INTO lockstep.steps VALUES ('lockstep_9e7c50424d4f', 'placed 0');
INSERT INTO lockstep.steps VALUES ('lockstep_9e7c50424d4f', 'after 0');
INSERT INTO lockstep.tables VALUES ('public', 'stock', 'import_cuts_f2780087a27940ef', 0, 0, 0, 0, 31115328, 1, 2309616243, 31115328, 0);
INSERT INTO public.items VALUES (1, 'one', NULL);
INSERT INTO public.items VALUES (2, 'two', NULL);
INSERT INTO public.items VALUES (3, 'three', NULL);
INSERT INTO public.stock VALUES (1);
INSERT INTO public.visits VALUES (1);
ALTER TABLE ONLY lockstep.pipelines
    ADD CONSTRAINT pipelines_pkey PRIMARY KEY (pipeline);
ALTER TABLE ONLY lockstep.tables
    ADD CONSTRAINT tables_pkey PRIMARY KEY (table_schema, table_name);
ALTER TABLE ONLY public.items
    ADD CONSTRAINT items_pkey PRIMARY KEY (id);
