-- A store as the first release wrote it. Every later release must open it, so never regenerate it.
BEGIN TRANSACTION;
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL,
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('0001');
CREATE TABLE conversations (
	"key" TEXT NOT NULL,
	bot TEXT NOT NULL,
	place TEXT NOT NULL,
	route TEXT NOT NULL,
	cursor TEXT NOT NULL,
	provider TEXT DEFAULT '' NOT NULL,
	last_asker TEXT DEFAULT '' NOT NULL,
	forgotten TEXT DEFAULT '[]' NOT NULL,
	input_tokens BIGINT DEFAULT '0' NOT NULL,
	output_tokens BIGINT DEFAULT '0' NOT NULL,
	updated_at DOUBLE NOT NULL,
	PRIMARY KEY ("key")
);
INSERT INTO "conversations" VALUES('slack:U1/C1/17.5/','slack:U1','slack:U1/C1/17.5/','{"v":1,"value":{"chat":"C1","thread":"17.5","private":false,"reply_to":"18.1","extra":{"recipient_user_id":"U7"}}}','20.1','spare','U7','[]',30,12,1.79823330365359234815e+09);
CREATE TABLE counters (
	bot TEXT NOT NULL,
	name TEXT NOT NULL,
	amount BIGINT NOT NULL,
	expires_at DOUBLE NOT NULL,
	PRIMARY KEY (bot, name)
);
INSERT INTO "counters" VALUES('slack:U1','messages/U7',2,1.79823336356607747085e+09);
INSERT INTO "counters" VALUES('slack:U1','tokens/U7',42,1798243200.0);
INSERT INTO "counters" VALUES('slack:U1','tokens',42,1798243200.0);
CREATE TABLE deliveries (
	id TEXT NOT NULL,
	bot TEXT NOT NULL,
	conversation TEXT NOT NULL,
	route TEXT NOT NULL,
	progress TEXT NOT NULL,
	answer TEXT,
	created_at DOUBLE NOT NULL,
	PRIMARY KEY (id)
);
INSERT INTO "deliveries" VALUES('reply/1','slack:U1','slack:U1/C1/17.5/','{"v":1,"value":{"chat":"C1","thread":"17.5","private":false,"reply_to":"18.1","extra":{"recipient_user_id":"U7"}}}','{"v":1,"value":{"messages":["19.1","19.2"],"streams":["19.2"],"sends":3,"sending":true}}','{"v":1,"value":[["reasoning","Hm.",false],["answer","nul \u0000, half a pair \ud83d, a whole one \ud83d\ude00, ''); DROP TABLE inbox; -- %s :name \\",false],["code","{}",false],["note","Stopped.",false]]}',1.79823330357686710359e+09);
CREATE TABLE history (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT,
	conversation TEXT NOT NULL,
	turn BIGINT NOT NULL,
	position INTEGER NOT NULL,
	message TEXT NOT NULL,
	sources TEXT DEFAULT '[]' NOT NULL,
	created_at DOUBLE NOT NULL,
	CONSTRAINT history_once UNIQUE (conversation, turn, position)
);
INSERT INTO "history" VALUES(1,'slack:U1/C1/17.5/',1,0,'{"v":1,"value":{"content":[{"text":"nul \u0000, half a pair \ud83d, a whole one \ud83d\ude00, ''); DROP TABLE inbox; -- %s :name \\","native":null,"type":"text"},{"data":"AAEC","media_type":"image/png","type":"image"}],"role":"user"}}','["18.1"]',1.79823330356607747077e+09);
INSERT INTO "history" VALUES(2,'slack:U1/C1/17.5/',1,1,'{"v":1,"value":{"content":[{"thinking":"nul \u0000, half a pair \ud83d, a whole one \ud83d\ude00, ''); DROP TABLE inbox; -- %s :name \\","native":{"signature":"c2ln"},"type":"thinking"},{"id":"s1","name":"web_search","native":{"input":{"query":"nul \u0000, half a pair \ud83d, a whole one \ud83d\ude00, ''); DROP TABLE inbox; -- %s :name \\"}},"type":"server_tool_call"},{"call_id":"s1","native":{"content":[1,2.5,null,true,1180591620717411303424]},"type":"server_tool_result"},{"text":"Let me look.","native":{"citations":[]},"type":"text"},{"id":"c1","name":"lookup","arguments":{"nul \u0000, half a pair \ud83d, a whole one \ud83d\ude00, ''); DROP TABLE inbox; -- %s :name \\":["nul \u0000, half a pair \ud83d, a whole one \ud83d\ude00, ''); DROP TABLE inbox; -- %s :name \\"]},"malformed_arguments":null,"native":{"id":"fc1"},"type":"tool_call"},{"id":"c2","name":"lookup","arguments":{},"malformed_arguments":"{\"a\":","native":null,"type":"tool_call"}],"stop_reason":"tool_use","usage":{"input_tokens":10,"output_tokens":5},"error_message":null,"error_kind":null,"origin":"anthropic/some-model","retries_spent":0,"role":"assistant"}}','["18.1"]',1.79823330356607747077e+09);
INSERT INTO "history" VALUES(3,'slack:U1/C1/17.5/',1,2,'{"v":1,"value":{"tool_call_id":"c1","tool_name":"lookup","content":[{"text":"nul \u0000, half a pair \ud83d, a whole one \ud83d\ude00, ''); DROP TABLE inbox; -- %s :name \\","native":null,"type":"text"}],"is_error":false,"role":"tool_result"}}','["18.1"]',1.79823330356607747077e+09);
INSERT INTO "history" VALUES(4,'slack:U1/C1/17.5/',1,3,'{"v":1,"value":{"tool_call_id":"c2","tool_name":"lookup","content":[{"text":"Not JSON.","native":null,"type":"text"}],"is_error":true,"role":"tool_result"}}','["18.1"]',1.79823330356607747077e+09);
INSERT INTO "history" VALUES(5,'slack:U1/C1/17.5/',1,4,'{"v":1,"value":{"content":[{"text":"It is","native":null,"type":"text"}],"stop_reason":"error","usage":null,"error_message":"The stream ended early.","error_kind":"truncated","origin":"","retries_spent":2,"role":"assistant"}}','["18.1"]',1.79823330356607747077e+09);
CREATE TABLE inbox (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT,
	bot TEXT NOT NULL,
	"key" TEXT NOT NULL,
	conversation TEXT NOT NULL,
	message TEXT,
	nth_in_minute INTEGER DEFAULT '0' NOT NULL,
	attempts INTEGER DEFAULT '0' NOT NULL,
	received_at DOUBLE NOT NULL,
	CONSTRAINT inbox_once UNIQUE (bot, "key")
);
INSERT INTO "inbox" VALUES(1,'slack:U1','C1:18.1','slack:U1/C1/17.5/',NULL,0,1,1.79823330356607747077e+09);
INSERT INTO "inbox" VALUES(2,'slack:U1','C1:20.1','slack:U1/C1/17.5/','{"v":1,"value":{"key":"C1:20.1","route":{"chat":"C1","thread":"17.5","private":false,"reply_to":"18.1","extra":{"recipient_user_id":"U7"}},"sender":{"id":"U7","name":"nul \u0000, half a pair \ud83d, a whole one \ud83d\ude00, ''); DROP TABLE inbox; -- %s :name \\","groups":["workspace:T1"],"standing":"guest"},"text":"nul \u0000, half a pair \ud83d, a whole one \ud83d\ude00, ''); DROP TABLE inbox; -- %s :name \\","sent_at":1790000000.5,"addressed":true,"clicked":false,"quoted":{"id":"17.5","author":"Ada","text":"nul \u0000, half a pair \ud83d, a whole one \ud83d\ude00, ''); DROP TABLE inbox; -- %s :name \\"},"attachments":[{"name":"plan.png","media_type":"image/png","size":3,"ref":"F1"}],"cursor":"20.1","unreadable":""}}',2,0,1.79823330365240812303e+09);
CREATE TABLE leases (
	bot TEXT NOT NULL,
	holder TEXT NOT NULL,
	epoch BIGINT NOT NULL,
	expires_at DOUBLE NOT NULL,
	PRIMARY KEY (bot)
);
CREATE TABLE pauses (
	bot TEXT NOT NULL,
	scope TEXT NOT NULL,
	expires_at DOUBLE NOT NULL,
	PRIMARY KEY (bot, scope)
);
INSERT INTO "pauses" VALUES('slack:U1','chat.update',1.17982333036629981999e+10);
CREATE TABLE positions (
	bot TEXT NOT NULL,
	position TEXT NOT NULL,
	PRIMARY KEY (bot)
);
INSERT INTO "positions" VALUES('slack:U1','s72');
CREATE TABLE replicas (
	id TEXT NOT NULL,
	bots TEXT NOT NULL,
	expires_at DOUBLE NOT NULL,
	PRIMARY KEY (id)
);
CREATE INDEX inbox_pending ON inbox (bot, id) WHERE message IS NOT NULL;
CREATE INDEX inbox_age ON inbox (received_at);
CREATE INDEX conversations_recent ON conversations (bot, updated_at);
CREATE INDEX ix_conversations_place ON conversations (place);
CREATE INDEX ix_history_created_at ON history (created_at);
CREATE INDEX ix_deliveries_bot ON deliveries (bot);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('inbox',2);
INSERT INTO "sqlite_sequence" VALUES('history',5);
COMMIT;
