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
INSERT INTO "conversations" VALUES('telegram:4242/1//','telegram:4242','telegram:4242/1//','{"v":1,"value":{"chat":"1","thread":"","private":true,"reply_to":"1007","extra":{}}}','','','1','[]',20,2,1.7982822377712678909e+09);
INSERT INTO "conversations" VALUES('telegram:4242/-1001000000002//','telegram:4242','telegram:4242/-1001000000002//','{"v":1,"value":{"chat":"-1001000000002","thread":"","private":false,"reply_to":"1005","extra":{}}}','','','2','[]',10,1,1.79828223769490575792e+09);
CREATE TABLE counters (
	bot TEXT NOT NULL, 
	name TEXT NOT NULL, 
	amount BIGINT NOT NULL, 
	expires_at DOUBLE NOT NULL, 
	PRIMARY KEY (bot, name)
);
INSERT INTO "counters" VALUES('telegram:4242','messages/1',3,1.79828229741397023194e+09);
INSERT INTO "counters" VALUES('telegram:4242','tokens/1',22,1798329600.0);
INSERT INTO "counters" VALUES('telegram:4242','tokens',33,1798329600.0);
INSERT INTO "counters" VALUES('telegram:4242','messages/2',1,1.79828229769448804851e+09);
INSERT INTO "counters" VALUES('telegram:4242','tokens/2',11,1798329600.0);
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
INSERT INTO "deliveries" VALUES('telegram:4242/1:1007/','telegram:4242','telegram:4242/1//','{"v":1,"value":{"chat":"1","thread":"","private":true,"reply_to":"1007","extra":{}}}','{"v":1,"value":{"messages":["1008"],"streams":[],"sends":1,"sending":false}}',NULL,1.79828223778001427646e+09);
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
INSERT INTO "history" VALUES(1,'telegram:4242/1//',1,0,'{"v":1,"value":{"content":[{"text":"My favourite colour is teal.","native":null,"type":"text"}],"role":"user"}}','["1000"]',1.79828223741397023199e+09);
INSERT INTO "history" VALUES(2,'telegram:4242/1//',1,1,'{"v":1,"value":{"content":[{"text":"Noted: teal.","native":null,"type":"text"}],"stop_reason":"stop","usage":{"input_tokens":10,"output_tokens":1},"error_message":null,"error_kind":null,"origin":"openai_compatible http://127.0.0.1:42771/v1 fake","retries_spent":0,"extra_usage":null,"role":"assistant"}}','[]',1.79828223741397023199e+09);
INSERT INTO "history" VALUES(3,'telegram:4242/1//',2,0,'{"v":1,"value":{"content":[{"text":"What is this?","native":null,"type":"text"},{"data":"iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==","media_type":"image/png","type":"image"}],"role":"user"}}','["1002"]',1.79828223757590842249e+09);
INSERT INTO "history" VALUES(4,'telegram:4242/1//',2,1,'{"v":1,"value":{"content":[{"text":"A single dot.","native":null,"type":"text"}],"stop_reason":"stop","usage":{"input_tokens":10,"output_tokens":1},"error_message":null,"error_kind":null,"origin":"openai_compatible http://127.0.0.1:42771/v1 fake","retries_spent":0,"extra_usage":null,"role":"assistant"}}','[]',1.79828223757590842249e+09);
INSERT INTO "history" VALUES(5,'telegram:4242/-1001000000002//',3,0,'{"v":1,"value":{"content":[{"text":"[From \"User2\"]\nHello from the group.","native":null,"type":"text"}],"role":"user"}}','["1005"]',1.79828223769448804856e+09);
INSERT INTO "history" VALUES(6,'telegram:4242/-1001000000002//',3,1,'{"v":1,"value":{"content":[{"text":"Hello, group.","native":null,"type":"text"}],"stop_reason":"stop","usage":{"input_tokens":10,"output_tokens":1},"error_message":null,"error_kind":null,"origin":"openai_compatible http://127.0.0.1:42771/v1 fake","retries_spent":0,"extra_usage":null,"role":"assistant"}}','[]',1.79828223769448804856e+09);
INSERT INTO "history" VALUES(7,'telegram:4242/1//',4,0,'{"v":1,"value":{"content":[{"text":"Tell me a story.","native":null,"type":"text"}],"role":"user"}}','["1007"]',1.79828223777082395551e+09);
INSERT INTO "history" VALUES(8,'telegram:4242/1//',4,1,'{"v":1,"value":{"content":[{"text":"Let me check.","native":null,"type":"text"},{"id":"call_4_0","name":"current_time","arguments":{},"malformed_arguments":null,"native":null,"type":"tool_call"}],"stop_reason":"tool_use","usage":{"input_tokens":10,"output_tokens":1},"error_message":null,"error_kind":null,"origin":"openai_compatible http://127.0.0.1:42771/v1 fake","retries_spent":0,"extra_usage":null,"role":"assistant"}}','[]',1.79828223777082395551e+09);
INSERT INTO "history" VALUES(9,'telegram:4242/1//',4,2,'{"v":1,"value":{"tool_call_id":"call_4_0","tool_name":"current_time","content":[{"text":"2026-12-26T10:50:37+00:00 (Saturday, UTC)","native":null,"type":"text"}],"is_error":false,"role":"tool_result"}}','[]',1.79828223777082395551e+09);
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
INSERT INTO "inbox" VALUES(1,'telegram:4242','1:1000','telegram:4242/1//',NULL,0,1,1.79828223741397023199e+09);
INSERT INTO "inbox" VALUES(2,'telegram:4242','1:1002','telegram:4242/1//',NULL,2,1,1.79828223757590842249e+09);
INSERT INTO "inbox" VALUES(3,'telegram:4242','-1001000000002:1005','telegram:4242/-1001000000002//',NULL,0,1,1.79828223769448804856e+09);
INSERT INTO "inbox" VALUES(4,'telegram:4242','1:1007','telegram:4242/1//','{"v":1,"value":{"key":"1:1007","route":{"chat":"1","thread":"","private":true,"reply_to":"1007","extra":{}},"sender":{"id":"1","name":"User1","groups":[],"standing":"member"},"text":"Tell me a story.","sent_at":1798282237,"addressed":true,"clicked":false,"quoted":null,"attachments":[],"cursor":"","unreadable":""}}',3,1,1.79828223777082395551e+09);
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
INSERT INTO "pauses" VALUES('telegram:4242','chat:5',1.17988737945876846313e+10);
CREATE TABLE positions (
	bot TEXT NOT NULL, 
	position TEXT NOT NULL, 
	PRIMARY KEY (bot)
);
INSERT INTO "positions" VALUES('telegram:4242','s72');
CREATE TABLE replicas (
	id TEXT NOT NULL, 
	bots TEXT NOT NULL, 
	expires_at DOUBLE NOT NULL, 
	PRIMARY KEY (id)
);
CREATE INDEX inbox_age ON inbox (received_at);
CREATE INDEX inbox_pending ON inbox (bot, id) WHERE message IS NOT NULL;
CREATE INDEX ix_conversations_place ON conversations (place);
CREATE INDEX conversations_recent ON conversations (bot, updated_at);
CREATE INDEX ix_history_created_at ON history (created_at);
CREATE INDEX ix_deliveries_bot ON deliveries (bot);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('inbox',4);
INSERT INTO "sqlite_sequence" VALUES('history',9);
COMMIT;
