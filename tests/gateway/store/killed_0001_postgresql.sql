CREATE TABLE public.alembic_version (
    version_num character varying(32) NOT NULL
);
CREATE TABLE public.conversations (
    key text NOT NULL,
    bot text NOT NULL,
    place text NOT NULL,
    route text NOT NULL,
    cursor text NOT NULL,
    provider text DEFAULT ''::text NOT NULL,
    last_asker text DEFAULT ''::text NOT NULL,
    forgotten text DEFAULT '[]'::text NOT NULL,
    input_tokens bigint DEFAULT '0'::bigint NOT NULL,
    output_tokens bigint DEFAULT '0'::bigint NOT NULL,
    updated_at double precision NOT NULL
);
CREATE TABLE public.counters (
    bot text NOT NULL,
    name text NOT NULL,
    amount bigint NOT NULL,
    expires_at double precision NOT NULL
);
CREATE TABLE public.deliveries (
    id text NOT NULL,
    bot text NOT NULL,
    conversation text NOT NULL,
    route text NOT NULL,
    progress text NOT NULL,
    answer text,
    created_at double precision NOT NULL
);
CREATE TABLE public.history (
    id bigint NOT NULL,
    conversation text NOT NULL,
    turn bigint NOT NULL,
    "position" integer NOT NULL,
    message text NOT NULL,
    sources text DEFAULT '[]'::text NOT NULL,
    created_at double precision NOT NULL
);
CREATE SEQUENCE public.history_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.history_id_seq OWNED BY public.history.id;
CREATE TABLE public.inbox (
    id bigint NOT NULL,
    bot text NOT NULL,
    key text NOT NULL,
    conversation text NOT NULL,
    message text,
    nth_in_minute integer DEFAULT 0 NOT NULL,
    attempts integer DEFAULT 0 NOT NULL,
    received_at double precision NOT NULL
);
CREATE SEQUENCE public.inbox_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.inbox_id_seq OWNED BY public.inbox.id;
CREATE TABLE public.leases (
    bot text NOT NULL,
    holder text NOT NULL,
    epoch bigint NOT NULL,
    expires_at double precision NOT NULL
);
CREATE TABLE public.pauses (
    bot text NOT NULL,
    scope text NOT NULL,
    expires_at double precision NOT NULL
);
CREATE TABLE public.positions (
    bot text NOT NULL,
    "position" text NOT NULL
);
CREATE TABLE public.replicas (
    id text NOT NULL,
    bots text NOT NULL,
    expires_at double precision NOT NULL
);
ALTER TABLE ONLY public.history ALTER COLUMN id SET DEFAULT nextval('public.history_id_seq'::regclass);
ALTER TABLE ONLY public.inbox ALTER COLUMN id SET DEFAULT nextval('public.inbox_id_seq'::regclass);
INSERT INTO public.alembic_version VALUES ('0001');
INSERT INTO public.conversations VALUES ('telegram:4242/-1001000000002//', 'telegram:4242', 'telegram:4242/-1001000000002//', '{"v":1,"value":{"chat":"-1001000000002","thread":"","private":false,"reply_to":"1005","extra":{}}}', '', '', '2', '[]', 10, 1, 1798282243.9338207);
INSERT INTO public.conversations VALUES ('telegram:4242/1//', 'telegram:4242', 'telegram:4242/1//', '{"v":1,"value":{"chat":"1","thread":"","private":true,"reply_to":"1007","extra":{}}}', '', '', '1', '[]', 20, 2, 1798282244.0960243);
INSERT INTO public.counters VALUES ('telegram:4242', 'tokens/1', 22, 1798329600);
INSERT INTO public.counters VALUES ('telegram:4242', 'messages/2', 1, 1798282303.9271462);
INSERT INTO public.counters VALUES ('telegram:4242', 'tokens/2', 11, 1798329600);
INSERT INTO public.counters VALUES ('telegram:4242', 'tokens', 33, 1798329600);
INSERT INTO public.counters VALUES ('telegram:4242', 'messages/1', 3, 1798282303.5828016);
INSERT INTO public.deliveries VALUES ('telegram:4242/1:1007/', 'telegram:4242', 'telegram:4242/1//', '{"v":1,"value":{"chat":"1","thread":"","private":true,"reply_to":"1007","extra":{}}}', '{"v":1,"value":{"messages":["1008"],"streams":[],"sends":1,"sending":false}}', NULL, 1798282244.10408);
INSERT INTO public.history VALUES (1, 'telegram:4242/1//', 1, 0, '{"v":1,"value":{"content":[{"text":"My favourite colour is teal.","native":null,"type":"text"}],"role":"user"}}', '["1000"]', 1798282243.5828016);
INSERT INTO public.history VALUES (2, 'telegram:4242/1//', 1, 1, '{"v":1,"value":{"content":[{"text":"Noted: teal.","native":null,"type":"text"}],"stop_reason":"stop","usage":{"input_tokens":10,"output_tokens":1},"error_message":null,"error_kind":null,"origin":"openai_compatible http://127.0.0.1:34371/v1 fake","retries_spent":0,"extra_usage":null,"role":"assistant"}}', '[]', 1798282243.5828016);
INSERT INTO public.history VALUES (3, 'telegram:4242/1//', 2, 0, '{"v":1,"value":{"content":[{"text":"What is this?","native":null,"type":"text"},{"data":"iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==","media_type":"image/png","type":"image"}],"role":"user"}}', '["1002"]', 1798282243.730961);
INSERT INTO public.history VALUES (4, 'telegram:4242/1//', 2, 1, '{"v":1,"value":{"content":[{"text":"A single dot.","native":null,"type":"text"}],"stop_reason":"stop","usage":{"input_tokens":10,"output_tokens":1},"error_message":null,"error_kind":null,"origin":"openai_compatible http://127.0.0.1:34371/v1 fake","retries_spent":0,"extra_usage":null,"role":"assistant"}}', '[]', 1798282243.730961);
INSERT INTO public.history VALUES (5, 'telegram:4242/-1001000000002//', 3, 0, '{"v":1,"value":{"content":[{"text":"[From \"User2\"]\nHello from the group.","native":null,"type":"text"}],"role":"user"}}', '["1005"]', 1798282243.9271462);
INSERT INTO public.history VALUES (6, 'telegram:4242/-1001000000002//', 3, 1, '{"v":1,"value":{"content":[{"text":"Hello, group.","native":null,"type":"text"}],"stop_reason":"stop","usage":{"input_tokens":10,"output_tokens":1},"error_message":null,"error_kind":null,"origin":"openai_compatible http://127.0.0.1:34371/v1 fake","retries_spent":0,"extra_usage":null,"role":"assistant"}}', '[]', 1798282243.9271462);
INSERT INTO public.history VALUES (7, 'telegram:4242/1//', 4, 0, '{"v":1,"value":{"content":[{"text":"Tell me a story.","native":null,"type":"text"}],"role":"user"}}', '["1007"]', 1798282244.088306);
INSERT INTO public.history VALUES (8, 'telegram:4242/1//', 4, 1, '{"v":1,"value":{"content":[{"text":"Let me check.","native":null,"type":"text"},{"id":"call_4_0","name":"current_time","arguments":{},"malformed_arguments":null,"native":null,"type":"tool_call"}],"stop_reason":"tool_use","usage":{"input_tokens":10,"output_tokens":1},"error_message":null,"error_kind":null,"origin":"openai_compatible http://127.0.0.1:34371/v1 fake","retries_spent":0,"extra_usage":null,"role":"assistant"}}', '[]', 1798282244.088306);
INSERT INTO public.history VALUES (9, 'telegram:4242/1//', 4, 2, '{"v":1,"value":{"tool_call_id":"call_4_0","tool_name":"current_time","content":[{"text":"2026-12-26T10:50:44+00:00 (Saturday, UTC)","native":null,"type":"text"}],"is_error":false,"role":"tool_result"}}', '[]', 1798282244.088306);
INSERT INTO public.inbox VALUES (1, 'telegram:4242', '1:1000', 'telegram:4242/1//', NULL, 0, 1, 1798282243.5828016);
INSERT INTO public.inbox VALUES (2, 'telegram:4242', '1:1002', 'telegram:4242/1//', NULL, 2, 1, 1798282243.730961);
INSERT INTO public.inbox VALUES (3, 'telegram:4242', '-1001000000002:1005', 'telegram:4242/-1001000000002//', NULL, 0, 1, 1798282243.9271462);
INSERT INTO public.inbox VALUES (4, 'telegram:4242', '1:1007', 'telegram:4242/1//', '{"v":1,"value":{"key":"1:1007","route":{"chat":"1","thread":"","private":true,"reply_to":"1007","extra":{}},"sender":{"id":"1","name":"User1","groups":[],"standing":"member"},"text":"Tell me a story.","sent_at":1798282244,"addressed":true,"clicked":false,"quoted":null,"attachments":[],"cursor":"","unreadable":""}}', 3, 1, 1798282244.088306);
INSERT INTO public.leases VALUES ('telegram:4242', '0588c7194b2ffde9', 1, 1798282248.087263);
INSERT INTO public.pauses VALUES ('telegram:4242', 'chat:5', 11798873796.300259);
INSERT INTO public.positions VALUES ('telegram:4242', 's72');
INSERT INTO public.replicas VALUES ('0588c7194b2ffde9', '["telegram:4242"]', 1798282248.077666);
SELECT pg_catalog.setval('public.history_id_seq', 9, true);
SELECT pg_catalog.setval('public.inbox_id_seq', 4, true);
ALTER TABLE ONLY public.alembic_version
    ADD CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num);
ALTER TABLE ONLY public.conversations
    ADD CONSTRAINT conversations_pkey PRIMARY KEY (key);
ALTER TABLE ONLY public.counters
    ADD CONSTRAINT counters_pkey PRIMARY KEY (bot, name);
ALTER TABLE ONLY public.deliveries
    ADD CONSTRAINT deliveries_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.history
    ADD CONSTRAINT history_once UNIQUE (conversation, turn, "position");
ALTER TABLE ONLY public.history
    ADD CONSTRAINT history_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.inbox
    ADD CONSTRAINT inbox_once UNIQUE (bot, key);
ALTER TABLE ONLY public.inbox
    ADD CONSTRAINT inbox_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.leases
    ADD CONSTRAINT leases_pkey PRIMARY KEY (bot);
ALTER TABLE ONLY public.pauses
    ADD CONSTRAINT pauses_pkey PRIMARY KEY (bot, scope);
ALTER TABLE ONLY public.positions
    ADD CONSTRAINT positions_pkey PRIMARY KEY (bot);
ALTER TABLE ONLY public.replicas
    ADD CONSTRAINT replicas_pkey PRIMARY KEY (id);
CREATE INDEX conversations_recent ON public.conversations USING btree (bot, updated_at);
CREATE INDEX inbox_age ON public.inbox USING btree (received_at);
CREATE INDEX inbox_pending ON public.inbox USING btree (bot, id) WHERE (message IS NOT NULL);
CREATE INDEX ix_conversations_place ON public.conversations USING btree (place);
CREATE INDEX ix_deliveries_bot ON public.deliveries USING btree (bot);
CREATE INDEX ix_history_created_at ON public.history USING btree (created_at);
