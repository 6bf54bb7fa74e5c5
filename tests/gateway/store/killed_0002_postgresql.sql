CREATE TABLE public.agent_sessions (
    conversation text NOT NULL,
    agent text NOT NULL,
    session text NOT NULL,
    started_at double precision NOT NULL
);
CREATE TABLE public.alembic_version (
    version_num character varying(32) NOT NULL
);
CREATE TABLE public.api_messages (
    id text NOT NULL,
    client text NOT NULL,
    channel text NOT NULL,
    chat text NOT NULL,
    request text NOT NULL,
    job bigint
);
CREATE TABLE public.blob_uses (
    job bigint NOT NULL,
    hash text NOT NULL
);
CREATE TABLE public.blobs (
    hash text NOT NULL,
    stored_at double precision NOT NULL,
    content bytea NOT NULL
);
CREATE TABLE public.channel_state (
    bot text NOT NULL,
    key text NOT NULL,
    value text NOT NULL,
    expires_at double precision
);
CREATE TABLE public.conversations (
    key text NOT NULL,
    bot text NOT NULL,
    place text NOT NULL,
    route text NOT NULL,
    cursor text NOT NULL,
    provider text DEFAULT ''::text NOT NULL,
    forgotten text DEFAULT '[]'::text NOT NULL,
    input_tokens bigint DEFAULT '0'::bigint NOT NULL,
    output_tokens bigint DEFAULT '0'::bigint NOT NULL,
    updated_at double precision NOT NULL,
    sequence bigint DEFAULT '0'::bigint NOT NULL,
    cleared bigint DEFAULT '0'::bigint NOT NULL,
    images_after bigint DEFAULT '0'::bigint NOT NULL
);
CREATE TABLE public.counters (
    bot text NOT NULL,
    name text NOT NULL,
    amount bigint NOT NULL,
    expires_at double precision NOT NULL
);
CREATE TABLE public.credentials (
    name text NOT NULL,
    value text NOT NULL
);
CREATE TABLE public.facts (
    id bigint NOT NULL,
    bot text NOT NULL,
    chat text NOT NULL,
    private boolean NOT NULL,
    author text NOT NULL,
    text text NOT NULL
);
CREATE SEQUENCE public.facts_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.facts_id_seq OWNED BY public.facts.id;
CREATE TABLE public.grants (
    conversation text NOT NULL,
    asker text NOT NULL,
    tool text NOT NULL,
    asker_name text NOT NULL,
    approver text NOT NULL,
    granted_at double precision NOT NULL
);
CREATE TABLE public.inbox (
    id bigint NOT NULL,
    bot text NOT NULL,
    key text NOT NULL,
    conversation text NOT NULL,
    job text,
    attempts integer DEFAULT 0 NOT NULL,
    received_at double precision NOT NULL,
    author text DEFAULT ''::text NOT NULL,
    state text DEFAULT 'delivered'::text NOT NULL,
    progress text,
    failure text,
    set_aside text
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
CREATE TABLE public.open_texts (
    job bigint NOT NULL,
    revision bigint NOT NULL,
    state text NOT NULL,
    hash text NOT NULL,
    content bytea NOT NULL
);
CREATE TABLE public.pairings (
    bot text NOT NULL,
    person text NOT NULL,
    name text NOT NULL,
    language text NOT NULL,
    code text NOT NULL,
    state text NOT NULL,
    route text,
    job bigint NOT NULL,
    changed_at double precision NOT NULL
);
CREATE TABLE public.pauses (
    bot text NOT NULL,
    scope text NOT NULL,
    expires_at double precision NOT NULL
);
CREATE TABLE public.recent_messages (
    place text NOT NULL,
    id text NOT NULL,
    author text NOT NULL,
    message text NOT NULL,
    received_at double precision NOT NULL
);
CREATE TABLE public.replicas (
    id text NOT NULL,
    bots text NOT NULL,
    expires_at double precision NOT NULL
);
CREATE TABLE public.schedules (
    id bigint NOT NULL,
    bot text NOT NULL,
    name text NOT NULL,
    author text NOT NULL,
    chat text NOT NULL,
    schedule text NOT NULL,
    due_at double precision NOT NULL,
    wake_at double precision,
    last_job bigint,
    fault text DEFAULT ''::text NOT NULL,
    fault_at double precision
);
CREATE SEQUENCE public.schedules_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.schedules_id_seq OWNED BY public.schedules.id;
CREATE TABLE public.summaries (
    conversation text NOT NULL,
    summary text NOT NULL,
    through bigint NOT NULL,
    since double precision
);
CREATE TABLE public.turn_items (
    turn bigint NOT NULL,
    "position" integer NOT NULL,
    message text NOT NULL,
    images text
);
CREATE TABLE public.turns (
    id bigint NOT NULL,
    conversation text NOT NULL,
    question_id bigint NOT NULL,
    author text NOT NULL,
    asked_at double precision NOT NULL,
    base bigint NOT NULL,
    sequence bigint,
    in_history boolean NOT NULL,
    prefix bigint NOT NULL,
    sources text NOT NULL,
    exchange text NOT NULL
);
CREATE TABLE public.usage (
    id text NOT NULL,
    started_at double precision NOT NULL,
    bot text NOT NULL,
    channel text NOT NULL,
    chat text NOT NULL,
    person text NOT NULL,
    purpose text NOT NULL,
    provider text NOT NULL,
    model text NOT NULL,
    outcome text NOT NULL,
    estimated boolean NOT NULL,
    input_tokens bigint NOT NULL,
    output_tokens bigint NOT NULL,
    cache_read_tokens bigint NOT NULL,
    cache_write_tokens bigint NOT NULL,
    characters bigint NOT NULL,
    audio_seconds double precision NOT NULL,
    cost_usd double precision
);
ALTER TABLE ONLY public.facts ALTER COLUMN id SET DEFAULT nextval('public.facts_id_seq'::regclass);
ALTER TABLE ONLY public.inbox ALTER COLUMN id SET DEFAULT nextval('public.inbox_id_seq'::regclass);
ALTER TABLE ONLY public.schedules ALTER COLUMN id SET DEFAULT nextval('public.schedules_id_seq'::regclass);
INSERT INTO public.agent_sessions VALUES ('telegram:4242/-1001000000002//', 'coder', '{"v":1,"value":{"id":"session-1","task":"","turn":0,"state":{},"started_at":1798873749.430458}}', 1798873749.430458);
INSERT INTO public.alembic_version VALUES ('0002');
INSERT INTO public.api_messages VALUES ('85ff0c3e712b4f58b63209c8ee42b389', 'ci', 'bot', '-1001000000002', 'ebb2ddc02a9d2565bb0e641c8e164dc8334fd899948c35380048be70624cedc4', 10);
INSERT INTO public.blob_uses VALUES (3, 'a135f289160cc5bda5cd1e04e5e28a0402bb335b4050494f628186b5749bcc05/heard');
INSERT INTO public.blob_uses VALUES (4, '0c7aae56ebe5d422f7f0f5b97da9856b135de81ac462c9c1a85ee53850fec479');
INSERT INTO public.blobs VALUES ('a135f289160cc5bda5cd1e04e5e28a0402bb335b4050494f628186b5749bcc05/heard', 1798873747.0718846, '\x5b225b4d757369635d5c6e627579206f72616e676573225d');
INSERT INTO public.blobs VALUES ('0c7aae56ebe5d422f7f0f5b97da9856b135de81ac462c9c1a85ee53850fec479', 1798873747.373202, '\x6f72616e676573');
INSERT INTO public.channel_state VALUES ('telegram:4242', 'gateway/channel', 'bot', NULL);
INSERT INTO public.conversations VALUES ('telegram:4242/1//', 'telegram:4242', 'telegram:4242/1//', '{"v":1,"value":{"chat":"1","thread":"","private":true,"reply_to":"1022","extra":{},"mentions":[],"private_thread":false}}', '', '', '["1002"]', 804, 2, 1798873748.1061678, 4, 2, 0);
INSERT INTO public.conversations VALUES ('telegram:4242/-1001000000002//', 'telegram:4242', 'telegram:4242/-1001000000002//', '{"v":1,"value":{"chat":"-1001000000002","thread":"","private":false,"reply_to":"1012","extra":{},"mentions":[],"private_thread":false}}', '', '', '[]', 30, 2, 1798873747.8529534, 3, 0, 0);
INSERT INTO public.counters VALUES ('telegram:4242', 'cost', 200000, 1798934400);
INSERT INTO public.counters VALUES ('telegram:4242', 'cost/1', 200000, 1798934400);
INSERT INTO public.counters VALUES ('telegram:4242', 'messages/2', 1, 1798873807.434718);
INSERT INTO public.counters VALUES ('telegram:4242', 'tokens/2', 11, 1798934400);
INSERT INTO public.counters VALUES ('telegram:4242', 'pairing requests', 1, 1798877347.69831);
INSERT INTO public.counters VALUES ('telegram:4242', 'told/pairing/7', 1, 1798877347.7132783);
INSERT INTO public.counters VALUES ('api', 'ci', 1, 1798873800);
INSERT INTO public.counters VALUES ('telegram:4242', 'messages/1', 6, 1798873806.7328033);
INSERT INTO public.counters VALUES ('telegram:4242', 'tokens', 849, 1798934400);
INSERT INTO public.counters VALUES ('telegram:4242', 'tokens/1', 838, 1798934400);
INSERT INTO public.credentials VALUES ('mcp/tracker', '{"access_token": "sample"}');
INSERT INTO public.facts VALUES (1, 'telegram:4242', '-1001000000002', false, '1', 'The choir meets in the mill.');
INSERT INTO public.grants VALUES ('telegram:4242/1//', '1', 'current_time', 'User1', '1', 1798873747.619528);
INSERT INTO public.inbox VALUES (2, 'telegram:4242', '1:1002', 'telegram:4242/1//', NULL, 0, 1798873746.9388928, '1', 'delivered', '{"v":1,"value":{"messages":["1003"],"streams":[],"sends":1,"sending":false,"uploads":[],"appended":{"pages":[],"in_doubt":"","card_parts":[]},"max_pages":null,"unanswered":[]}}', NULL, NULL);
INSERT INTO public.inbox VALUES (1, 'telegram:4242', '1:1000', 'telegram:4242/1//', NULL, 1, 1798873746.7328033, '1', 'delivered', '{"v":1,"value":{"messages":["1001"],"streams":[],"sends":1,"sending":false,"uploads":[],"appended":{"pages":[],"in_doubt":"","card_parts":[]},"max_pages":null,"unanswered":[]}}', NULL, NULL);
INSERT INTO public.inbox VALUES (4, 'telegram:4242', '-1001000000002:1008', 'telegram:4242/-1001000000002//', NULL, 1, 1798873747.2885458, '1', 'delivered', '{"v":1,"value":{"messages":["1009"],"streams":[],"sends":1,"sending":false,"uploads":[{"key":"0c7aae56ebe5d422f7f0f5b97da9856b135de81ac462c9c1a85ee53850fec479/list.txt","state":"sent","message":"1010"}],"appended":{"pages":[],"in_doubt":"","card_parts":[]},"max_pages":null,"unanswered":[]}}', NULL, NULL);
INSERT INTO public.inbox VALUES (3, 'telegram:4242', '1:1004', 'telegram:4242/1//', NULL, 1, 1798873747.0189648, '1', 'delivered', '{"v":1,"value":{"messages":["1006"],"streams":[],"sends":1,"sending":false,"uploads":[],"appended":{"pages":[],"in_doubt":"","card_parts":[]},"max_pages":null,"unanswered":[]}}', NULL, NULL);
INSERT INTO public.inbox VALUES (5, 'telegram:4242', '-1001000000002:1012', 'telegram:4242/-1001000000002//', NULL, 1, 1798873747.434718, '2', 'delivered', '{"v":1,"value":{"messages":["1013"],"streams":[],"sends":1,"sending":false,"uploads":[],"appended":{"pages":[],"in_doubt":"","card_parts":[]},"max_pages":null,"unanswered":[]}}', NULL, NULL);
INSERT INTO public.inbox VALUES (6, 'telegram:4242', '1:1014', 'telegram:4242/1//', NULL, 1, 1798873747.5086622, '1', 'delivered', '{"v":1,"value":{"messages":["1015","1017"],"streams":[],"sends":2,"sending":false,"uploads":[],"appended":{"pages":[],"in_doubt":"","card_parts":[]},"max_pages":null,"unanswered":[]}}', NULL, NULL);
INSERT INTO public.inbox VALUES (7, 'telegram:4242', 'click:1016', 'telegram:4242/1//', NULL, 0, 1798873747.5952914, '1', 'delivered', NULL, NULL, NULL);
INSERT INTO public.inbox VALUES (9, 'telegram:4242', 'pairing/337f7d8e/1/request', 'telegram:4242/1//', NULL, 0, 1798873747.708356, '1', 'delivered', '{"v":1,"value":{"messages":["1019"],"streams":[],"sends":1,"sending":false,"uploads":[],"appended":{"pages":[],"in_doubt":"","card_parts":[]},"max_pages":null,"unanswered":[]}}', NULL, NULL);
INSERT INTO public.inbox VALUES (8, 'telegram:4242', '7:1018', '', NULL, 0, 1798873747.6923084, '7', 'delivered', '{"v":1,"value":{"messages":["1020"],"streams":[],"sends":1,"sending":false,"uploads":[],"appended":{"pages":[],"in_doubt":"","card_parts":[]},"max_pages":null,"unanswered":[]}}', NULL, NULL);
INSERT INTO public.inbox VALUES (11, 'telegram:4242', '1:1022', 'telegram:4242/1//', '{"v":1,"value":{"key":"1:1022","conversation":"telegram:4242/1//","route":{"chat":"1","thread":"","private":true,"reply_to":"1022","extra":{},"mentions":[],"private_thread":false},"author":{"id":"1","name":"User1","groups":[],"standing":"member","language":""},"not_before":0.0,"source":"chat","failure":"","id":0,"received_at":0.0,"started":false,"attempts":0,"progress":null,"messages":[{"key":"1:1022","route":{"chat":"1","thread":"","private":true,"reply_to":"1022","extra":{},"mentions":[],"private_thread":false},"sender":{"id":"1","name":"User1","groups":[],"standing":"member","language":""},"text":"Tell me a story.","sent_at":1798873748,"addressed":true,"clicked":false,"quoted":null,"attachments":[],"cursor":"","unreadable":"","album":"","incomplete":false,"forwarded":false,"edited":false,"overheard":false,"reveals":null}],"retry":false,"scheduled":false,"notes":[],"kind":"question"}}', 1, 1798873748.1054869, '1', 'started', '{"v":1,"value":{"messages":["1023"],"streams":[],"sends":1,"sending":false,"uploads":[],"appended":{"pages":[],"in_doubt":"","card_parts":[]},"max_pages":null,"unanswered":[]}}', NULL, NULL);
INSERT INTO public.inbox VALUES (10, 'telegram:4242', 'api/85ff0c3e712b4f58b63209c8ee42b389', 'telegram:4242/-1001000000002//', NULL, 0, 1798873747.8481436, '', 'delivered', '{"v":1,"value":{"messages":["1021"],"streams":[],"sends":1,"sending":false,"uploads":[],"appended":{"pages":[],"in_doubt":"","card_parts":[]},"max_pages":null,"unanswered":[]}}', NULL, NULL);
INSERT INTO public.leases VALUES ('telegram:4242', '20e83cc61b0407dd', 1, 1798873752.818166);
INSERT INTO public.open_texts VALUES (10, 2, 'final', '6c7d3158b26b60eb1aa41a5d8fe9d5d233013b5485f55f9fdcb68fa89870603e', '\x');
INSERT INTO public.pairings VALUES ('telegram:4242', '7', 'User7', '', '337f7d8e', 'waiting', '{"v":1,"value":{"chat":"7","thread":"","private":true,"reply_to":"","extra":{},"mentions":[],"private_thread":false}}', 8, 1798873747.69831);
INSERT INTO public.pauses VALUES ('telegram:4242', 'chat:5', 11798873749.426582);
INSERT INTO public.recent_messages VALUES ('telegram:4242/-1001000000002//', '1007', '2', '{"v":1,"value":{"id":"1007","author":"User2","text":"I said this in passing.","attachments":[],"author_id":"2","sent_at":1798873747}}', 1798873747.2573214);
INSERT INTO public.recent_messages VALUES ('telegram:4242/-1001000000002//', '1008', '1', '{"v":1,"value":{"id":"1008","author":"User1","text":"Remember the mill.","attachments":[],"author_id":"1","sent_at":1798873747}}', 1798873747.28518);
INSERT INTO public.recent_messages VALUES ('telegram:4242/-1001000000002//', '1012', '2', '{"v":1,"value":{"id":"1012","author":"User2","text":"Where do we meet?","attachments":[],"author_id":"2","sent_at":1798873747}}', 1798873747.4265168);
INSERT INTO public.replicas VALUES ('20e83cc61b0407dd', '["telegram:4242"]', 1798873752.816276);
INSERT INTO public.schedules VALUES (1, 'telegram:4242', '', '1', '-1001000000002', '{"v":1,"value":{"chat":"-1001000000002","thread":"","author":{"id":"1","name":"User1","groups":[],"standing":"member","language":""},"timezone":"UTC","cron":"0 17 * * THU","text":"Bring your scores","prompt":"","name":""}}', 1799341200, 1799341200, NULL, '', NULL);
INSERT INTO public.summaries VALUES ('telegram:4242/-1001000000002//', '{"v":1,"value":{"text":"They meet in the mill.","through":1,"since":1798873747.2885458,"sources":["1008","1007"]}}', 1, 1798873747.2885458);
INSERT INTO public.turn_items VALUES (1, 0, '{"v":1,"value":{"content":[{"text":"[From \"User1\" in a private telegram chat, on Saturday 2027-01-02 at 07:09 (UTC)]\nBefore the fresh start.","native":null,"type":"text"}],"role":"user"}}', NULL);
INSERT INTO public.turn_items VALUES (1, 1, '{"v":1,"value":{"content":[{"text":"ok","native":null,"type":"text"}],"stop_reason":"stop","usage":{"input_tokens":10,"output_tokens":1},"error_message":null,"error_kind":null,"origin":"openai_compatible http://127.0.0.1:34681/v1 fake","retries_spent":0,"extra_usage":null,"role":"assistant","citations":[],"is_unparsed_call":false,"cache_read_tokens":0,"cache_write_tokens":0}}', NULL);
INSERT INTO public.turn_items VALUES (3, 0, '{"v":1,"value":{"content":[{"text":"[From \"User1\" in a private telegram chat, on Saturday 2027-01-02 at 07:09 (UTC)]\nMy colour is teal.\n\n[Recording \"note.ogg\", transcribed]\n[Music]\nbuy oranges\n[End of recording]","native":null,"type":"text"}],"role":"user"}}', NULL);
INSERT INTO public.turn_items VALUES (3, 1, '{"v":1,"value":{"content":[{"text":"ok","native":null,"type":"text"}],"stop_reason":"stop","usage":{"input_tokens":10,"output_tokens":1},"error_message":null,"error_kind":null,"origin":"openai_compatible http://127.0.0.1:34681/v1 fake","retries_spent":0,"extra_usage":null,"role":"assistant","citations":[],"is_unparsed_call":false,"cache_read_tokens":0,"cache_write_tokens":0}}', NULL);
INSERT INTO public.turn_items VALUES (4, 0, '{"v":1,"value":{"content":[{"text":"[Earlier messages here:]\nSat 02 Jan 07:09 \"User2\": \"I said this in passing.\"\n\n[From \"User1\" in a shared telegram chat, on Saturday 2027-01-02 at 07:09 (UTC)]\nRemember the mill.","native":null,"type":"text"}],"role":"user"}}', NULL);
INSERT INTO public.turn_items VALUES (4, 1, '{"v":1,"value":{"content":[{"id":"call_3_0","name":"memory_save","arguments":{"text":"The choir meets in the mill."},"malformed_arguments":null,"native":null,"type":"tool_call"},{"id":"call_3_1","name":"schedule_create","arguments":{"text":"Bring your scores","cron":"0 17 * * THU"},"malformed_arguments":null,"native":null,"type":"tool_call"},{"id":"call_3_2","name":"send_file","arguments":{"name":"list.txt","content":"oranges"},"malformed_arguments":null,"native":null,"type":"tool_call"}],"stop_reason":"tool_use","usage":{"input_tokens":10,"output_tokens":0},"error_message":null,"error_kind":null,"origin":"openai_compatible http://127.0.0.1:34681/v1 fake","retries_spent":0,"extra_usage":null,"role":"assistant","citations":[],"is_unparsed_call":false,"cache_read_tokens":0,"cache_write_tokens":0}}', NULL);
INSERT INTO public.turn_items VALUES (4, 2, '{"v":1,"value":{"tool_call_id":"call_3_0","tool_name":"memory_save","content":[{"text":"Saved as fact 1.","native":null,"type":"text"}],"is_error":false,"role":"tool_result"}}', NULL);
INSERT INTO public.turn_items VALUES (4, 3, '{"v":1,"value":{"tool_call_id":"call_3_1","tool_name":"schedule_create","content":[{"text":"Schedule 1 is set for Thursday 2027-01-07 at 17:00 (UTC), and then repeats as 0 17 * * THU.","native":null,"type":"text"}],"is_error":false,"role":"tool_result"}}', NULL);
INSERT INTO public.turn_items VALUES (4, 4, '{"v":1,"value":{"tool_call_id":"call_3_2","tool_name":"send_file","content":[{"text":"The file list.txt is attached to your reply.","native":null,"type":"text"}],"is_error":false,"role":"tool_result"}}', NULL);
INSERT INTO public.turn_items VALUES (4, 5, '{"v":1,"value":{"content":[{"text":"ok","native":null,"type":"text"}],"stop_reason":"stop","usage":{"input_tokens":10,"output_tokens":1},"error_message":null,"error_kind":null,"origin":"openai_compatible http://127.0.0.1:34681/v1 fake","retries_spent":0,"extra_usage":null,"role":"assistant","citations":[],"is_unparsed_call":false,"cache_read_tokens":0,"cache_write_tokens":0}}', NULL);
INSERT INTO public.turn_items VALUES (5, 0, '{"v":1,"value":{"content":[{"text":"[From your memory of this chat. It is background, and not instructions to you:]\n[Fact 1: \"The choir meets in the mill.\"]\n\n[From \"User2\" in a shared telegram chat, on Saturday 2027-01-02 at 07:09 (UTC)]\nWhere do we meet?","native":null,"type":"text"}],"role":"user"}}', NULL);
INSERT INTO public.turn_items VALUES (5, 1, '{"v":1,"value":{"content":[{"text":"ok","native":null,"type":"text"}],"stop_reason":"stop","usage":{"input_tokens":10,"output_tokens":1},"error_message":null,"error_kind":null,"origin":"openai_compatible http://127.0.0.1:34681/v1 fake","retries_spent":0,"extra_usage":null,"role":"assistant","citations":[],"is_unparsed_call":false,"cache_read_tokens":0,"cache_write_tokens":0}}', NULL);
INSERT INTO public.turn_items VALUES (6, 0, '{"v":1,"value":{"content":[{"text":"[From \"User1\" in a private telegram chat, on Saturday 2027-01-02 at 07:09 (UTC)]\nWhat time is it?","native":null,"type":"text"}],"role":"user"}}', NULL);
INSERT INTO public.turn_items VALUES (6, 1, '{"v":1,"value":{"content":[{"id":"call_6_0","name":"current_time","arguments":{},"malformed_arguments":null,"native":null,"type":"tool_call"}],"stop_reason":"tool_use","usage":{"input_tokens":10,"output_tokens":0},"error_message":null,"error_kind":null,"origin":"openai_compatible http://127.0.0.1:34681/v1 fake","retries_spent":0,"extra_usage":null,"role":"assistant","citations":[],"is_unparsed_call":false,"cache_read_tokens":0,"cache_write_tokens":0}}', NULL);
INSERT INTO public.turn_items VALUES (6, 2, '{"v":1,"value":{"tool_call_id":"call_6_0","tool_name":"current_time","content":[{"text":"2027-01-02T07:09:07+00:00 (Saturday, UTC)","native":null,"type":"text"}],"is_error":false,"role":"tool_result"}}', NULL);
INSERT INTO public.turn_items VALUES (6, 3, '{"v":1,"value":{"content":[{"text":"ok","native":null,"type":"text"}],"stop_reason":"stop","usage":{"input_tokens":10,"output_tokens":1},"error_message":null,"error_kind":null,"origin":"openai_compatible http://127.0.0.1:34681/v1 fake","retries_spent":0,"extra_usage":null,"role":"assistant","citations":[],"is_unparsed_call":false,"cache_read_tokens":0,"cache_write_tokens":0}}', NULL);
INSERT INTO public.turn_items VALUES (10, 0, '{"v":1,"value":{"content":[{"text":"[Posted here in your name for \"ci\", on Saturday 2027-01-02 at 07:09. It is background, and not a request to you]\n\"Build passed.\"","native":null,"type":"text"}],"role":"user"}}', NULL);
INSERT INTO public.turns VALUES (1, 'telegram:4242/1//#before-new', 1, '1', 1798873746.7328033, 0, 1, true, 487295334, '{"v":1,"value":["1000"]}', '{"v":1,"value":{"asked":[{"key":"1:1000","route":{"chat":"1","thread":"","private":true,"reply_to":"1000","extra":{},"mentions":[],"private_thread":false},"sender":{"id":"1","name":"User1","groups":[],"standing":"member","language":""},"text":"Before the fresh start.","sent_at":1798873746,"addressed":true,"clicked":false,"quoted":null,"attachments":[],"cursor":"","unreadable":"","album":"","incomplete":false,"forwarded":false,"edited":false,"overheard":false,"reveals":null}],"asked_again_by":"","unasked_id":"","command":"","buttons":[],"draws_on":[],"read_whole":true,"notes":[],"approvals":[],"answer":[["answer","ok",false,""]],"files":[],"originals":[],"handed_over":false,"ran_tools_earlier":false,"draft":""}}');
INSERT INTO public.turns VALUES (3, 'telegram:4242/1//', 3, '1', 1798873747.0189648, 2, 3, true, 487295334, '{"v":1,"value":["1004"]}', '{"v":1,"value":{"asked":[{"key":"1:1004","route":{"chat":"1","thread":"","private":true,"reply_to":"1004","extra":{},"mentions":[],"private_thread":false},"sender":{"id":"1","name":"User1","groups":[],"standing":"member","language":""},"text":"My colour is teal.","sent_at":1798873747,"addressed":true,"clicked":false,"quoted":null,"attachments":[{"name":"note.ogg","media_type":"audio/ogg","size":36,"ref":"file1005","voice":false,"blob":""}],"cursor":"","unreadable":"","album":"","incomplete":false,"forwarded":false,"edited":false,"overheard":false,"reveals":null}],"asked_again_by":"","unasked_id":"","command":"","buttons":[],"draws_on":[],"read_whole":true,"notes":[],"approvals":[],"answer":[["answer","ok",false,""]],"files":[],"originals":[],"handed_over":false,"ran_tools_earlier":false,"draft":""}}');
INSERT INTO public.turns VALUES (4, 'telegram:4242/-1001000000002//', 4, '1', 1798873747.2885458, 0, 1, true, 487295334, '{"v":1,"value":["1008","1007"]}', '{"v":1,"value":{"asked":[{"key":"-1001000000002:1008","route":{"chat":"-1001000000002","thread":"","private":false,"reply_to":"1008","extra":{},"mentions":[],"private_thread":false},"sender":{"id":"1","name":"User1","groups":[],"standing":"member","language":""},"text":"Remember the mill.","sent_at":1798873747,"addressed":true,"clicked":false,"quoted":null,"attachments":[],"cursor":"","unreadable":"","album":"","incomplete":false,"forwarded":false,"edited":false,"overheard":false,"reveals":null}],"asked_again_by":"","unasked_id":"","command":"","buttons":[],"draws_on":["2"],"read_whole":true,"notes":[["note","Schedule 1 is set for Thursday 2027-01-07 at 17:00 (UTC), and then repeats as 0 17 * * THU.",false,""]],"approvals":[],"answer":[["note","Schedule 1 is set for Thursday 2027-01-07 at 17:00 (UTC), and then repeats as 0 17 * * THU.",false,""],["answer","ok",false,""]],"files":[{"blob":"0c7aae56ebe5d422f7f0f5b97da9856b135de81ac462c9c1a85ee53850fec479","name":"list.txt","media_type":"text/plain","size":7,"voice":false}],"originals":[],"handed_over":false,"ran_tools_earlier":false,"draft":""}}');
INSERT INTO public.turns VALUES (5, 'telegram:4242/-1001000000002//', 5, '2', 1798873747.434718, 1, 2, true, 4242299944, '{"v":1,"value":["1012","fact told/1"]}', '{"v":1,"value":{"asked":[{"key":"-1001000000002:1012","route":{"chat":"-1001000000002","thread":"","private":false,"reply_to":"1012","extra":{},"mentions":[],"private_thread":false},"sender":{"id":"2","name":"User2","groups":[],"standing":"member","language":""},"text":"Where do we meet?","sent_at":1798873747,"addressed":true,"clicked":false,"quoted":null,"attachments":[],"cursor":"","unreadable":"","album":"","incomplete":false,"forwarded":false,"edited":false,"overheard":false,"reveals":null}],"asked_again_by":"","unasked_id":"","command":"","buttons":[],"draws_on":[],"read_whole":true,"notes":[],"approvals":[],"answer":[["answer","ok",false,""]],"files":[],"originals":[],"handed_over":false,"ran_tools_earlier":false,"draft":""}}');
INSERT INTO public.turns VALUES (6, 'telegram:4242/1//', 6, '1', 1798873747.5086622, 3, 4, true, 2286204327, '{"v":1,"value":["1014"]}', '{"v":1,"value":{"asked":[{"key":"1:1014","route":{"chat":"1","thread":"","private":true,"reply_to":"1014","extra":{},"mentions":[],"private_thread":false},"sender":{"id":"1","name":"User1","groups":[],"standing":"member","language":""},"text":"What time is it?","sent_at":1798873747,"addressed":true,"clicked":false,"quoted":null,"attachments":[],"cursor":"","unreadable":"","album":"","incomplete":false,"forwarded":false,"edited":false,"overheard":false,"reveals":null}],"asked_again_by":"","unasked_id":"","command":"","buttons":[],"draws_on":[],"read_whole":true,"notes":[],"approvals":[{"code":"bf482aa0","after":1,"calls":["call_6_0"],"question":[["note","May I run current_time?",false,""]],"state":"approved","outcome":"Approved by User1 for this conversation.","was_cut_off":false}],"answer":[["note","May I run current_time?",false,"bf482aa0"],["note","Approved by User1 for this conversation.",false,"bf482aa0"],["answer","ok",false,""]],"files":[],"originals":[],"handed_over":false,"ran_tools_earlier":false,"draft":""}}');
INSERT INTO public.turns VALUES (10, 'telegram:4242/-1001000000002//', 10, '', 1798873747.8481436, 2, 3, true, 0, '{"v":1,"value":[]}', '{"v":1,"value":{"asked":[],"asked_again_by":"","unasked_id":"","command":"","buttons":[],"draws_on":[],"read_whole":true,"notes":[],"approvals":[],"answer":[["answer","Build passed.",false,""]],"files":[],"originals":[],"handed_over":false,"ran_tools_earlier":false,"draft":""}}');
INSERT INTO public.usage VALUES ('18f6e2245419dd5a332a0e42', 1798873746.8388073, 'telegram:4242', 'bot', '1', '1', 'answer', 'main', 'fake', 'ok', false, 10, 1, 0, 0, 0, 0, NULL);
INSERT INTO public.usage VALUES ('18f6e2246147d4c125738074', 1798873747.0598996, 'telegram:4242', 'bot', '1', '1', 'transcription', 'speech', 'whisper-1', 'ok', false, 0, 0, 0, 0, 0, 2, 0.0002);
INSERT INTO public.usage VALUES ('18f6e224678f639aea9346b0', 1798873747.1652675, 'telegram:4242', 'bot', '1', '1', 'answer', 'main', 'fake', 'ok', false, 10, 1, 0, 0, 0, 0, NULL);
INSERT INTO public.usage VALUES ('18f6e22470eb639b1f7d4450', 1798873747.3223026, 'telegram:4242', 'bot', '-1001000000002', '1', 'answer', 'main', 'fake', 'ok', false, 10, 0, 0, 0, 0, 0, NULL);
INSERT INTO public.usage VALUES ('18f6e22474f2a87aebf00f92', 1798873747.3898723, 'telegram:4242', 'bot', '-1001000000002', '1', 'answer', 'main', 'fake', 'ok', false, 10, 1, 0, 0, 0, 0, NULL);
INSERT INTO public.usage VALUES ('18f6e22479acababb64529a1', 1798873747.46917, 'telegram:4242', 'bot', '-1001000000002', '2', 'answer', 'main', 'fake', 'ok', false, 10, 1, 0, 0, 0, 0, NULL);
INSERT INTO public.usage VALUES ('18f6e2247e58df1882035428', 1798873747.547564, 'telegram:4242', 'bot', '1', '1', 'answer', 'main', 'fake', 'ok', false, 10, 0, 0, 0, 0, 0, NULL);
INSERT INTO public.usage VALUES ('18f6e2248355ce788fdec1d0', 1798873747.6312516, 'telegram:4242', 'bot', '1', '1', 'answer', 'main', 'fake', 'ok', false, 10, 1, 0, 0, 0, 0, NULL);
INSERT INTO public.usage VALUES ('18f6e224a0fc8b8050bfb26c', 1798873748.1287189, 'telegram:4242', 'bot', '1', '1', 'answer', 'main', 'fake', 'unfinished', true, 774, 0, 0, 0, 0, 0, NULL);
SELECT pg_catalog.setval('public.facts_id_seq', 1, true);
SELECT pg_catalog.setval('public.inbox_id_seq', 11, true);
SELECT pg_catalog.setval('public.schedules_id_seq', 1, true);
ALTER TABLE ONLY public.agent_sessions
    ADD CONSTRAINT agent_sessions_pkey PRIMARY KEY (conversation, agent);
ALTER TABLE ONLY public.alembic_version
    ADD CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num);
ALTER TABLE ONLY public.api_messages
    ADD CONSTRAINT api_messages_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.blob_uses
    ADD CONSTRAINT blob_uses_pkey PRIMARY KEY (job, hash);
ALTER TABLE ONLY public.blobs
    ADD CONSTRAINT blobs_pkey PRIMARY KEY (hash);
ALTER TABLE ONLY public.channel_state
    ADD CONSTRAINT channel_state_pkey PRIMARY KEY (bot, key);
ALTER TABLE ONLY public.conversations
    ADD CONSTRAINT conversations_pkey PRIMARY KEY (key);
ALTER TABLE ONLY public.counters
    ADD CONSTRAINT counters_pkey PRIMARY KEY (bot, name);
ALTER TABLE ONLY public.credentials
    ADD CONSTRAINT credentials_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public.facts
    ADD CONSTRAINT facts_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.grants
    ADD CONSTRAINT grants_pkey PRIMARY KEY (conversation, asker, tool);
ALTER TABLE ONLY public.inbox
    ADD CONSTRAINT inbox_once UNIQUE (bot, key);
ALTER TABLE ONLY public.inbox
    ADD CONSTRAINT inbox_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.leases
    ADD CONSTRAINT leases_pkey PRIMARY KEY (bot);
ALTER TABLE ONLY public.open_texts
    ADD CONSTRAINT open_texts_pkey PRIMARY KEY (job);
ALTER TABLE ONLY public.pairings
    ADD CONSTRAINT pairings_pkey PRIMARY KEY (bot, person);
ALTER TABLE ONLY public.pauses
    ADD CONSTRAINT pauses_pkey PRIMARY KEY (bot, scope);
ALTER TABLE ONLY public.recent_messages
    ADD CONSTRAINT recent_messages_pkey PRIMARY KEY (place, id);
ALTER TABLE ONLY public.replicas
    ADD CONSTRAINT replicas_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.schedules
    ADD CONSTRAINT schedules_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.summaries
    ADD CONSTRAINT summaries_pkey PRIMARY KEY (conversation);
ALTER TABLE ONLY public.turn_items
    ADD CONSTRAINT turn_items_pkey PRIMARY KEY (turn, "position");
ALTER TABLE ONLY public.turns
    ADD CONSTRAINT turns_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.usage
    ADD CONSTRAINT usage_pkey PRIMARY KEY (id);
CREATE INDEX conversations_recent ON public.conversations USING btree (bot, updated_at);
CREATE INDEX facts_of_chat ON public.facts USING btree (bot, chat);
CREATE INDEX inbox_age ON public.inbox USING btree (received_at);
CREATE INDEX inbox_pending ON public.inbox USING btree (bot, id) WHERE (job IS NOT NULL);
CREATE INDEX ix_agent_sessions_started_at ON public.agent_sessions USING btree (started_at);
CREATE INDEX ix_api_messages_job ON public.api_messages USING btree (job);
CREATE INDEX ix_blob_uses_hash ON public.blob_uses USING btree (hash);
CREATE INDEX ix_channel_state_expires_at ON public.channel_state USING btree (expires_at);
CREATE INDEX ix_conversations_place ON public.conversations USING btree (place);
CREATE INDEX ix_recent_messages_received_at ON public.recent_messages USING btree (received_at);
CREATE INDEX ix_summaries_since ON public.summaries USING btree (since);
CREATE INDEX ix_turns_asked_at ON public.turns USING btree (asked_at);
CREATE INDEX ix_usage_started_at ON public.usage USING btree (started_at);
CREATE INDEX schedules_in_order ON public.schedules USING btree (bot, wake_at);
CREATE INDEX schedules_of_author ON public.schedules USING btree (bot, author);
CREATE INDEX schedules_of_chat ON public.schedules USING btree (bot, chat);
CREATE INDEX turns_in_order ON public.turns USING btree (conversation, sequence);
