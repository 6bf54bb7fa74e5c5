BEGIN TRANSACTION;
CREATE TABLE agent_sessions (
	conversation TEXT NOT NULL, 
	agent TEXT NOT NULL, 
	session TEXT NOT NULL, 
	started_at DOUBLE NOT NULL, 
	PRIMARY KEY (conversation, agent)
);
INSERT INTO "agent_sessions" VALUES('telegram:4242/-1001000000002//','coder','{"v":1,"value":{"id":"session-1","task":"","turn":0,"state":{},"started_at":1798873744.6849349}}',1.79887374468493485449e+09);
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('0002');
CREATE TABLE api_messages (
	id TEXT NOT NULL, 
	client TEXT NOT NULL, 
	channel TEXT NOT NULL, 
	chat TEXT NOT NULL, 
	request TEXT NOT NULL, 
	job BIGINT, 
	PRIMARY KEY (id)
);
INSERT INTO "api_messages" VALUES('3e99800a369343069227b1990716b102','ci','bot','-1001000000002','ebb2ddc02a9d2565bb0e641c8e164dc8334fd899948c35380048be70624cedc4',10);
CREATE TABLE blob_uses (
	job BIGINT NOT NULL, 
	hash TEXT NOT NULL, 
	PRIMARY KEY (job, hash)
);
INSERT INTO "blob_uses" VALUES(3,'a135f289160cc5bda5cd1e04e5e28a0402bb335b4050494f628186b5749bcc05/heard');
INSERT INTO "blob_uses" VALUES(4,'0c7aae56ebe5d422f7f0f5b97da9856b135de81ac462c9c1a85ee53850fec479');
CREATE TABLE blobs (
	hash TEXT NOT NULL, 
	stored_at DOUBLE NOT NULL, 
	content BLOB NOT NULL, 
	PRIMARY KEY (hash)
);
INSERT INTO "blobs" VALUES('a135f289160cc5bda5cd1e04e5e28a0402bb335b4050494f628186b5749bcc05/heard',1.79887374285010504717e+09,X'5B225B4D757369635D5C6E627579206F72616E676573225D');
INSERT INTO "blobs" VALUES('0c7aae56ebe5d422f7f0f5b97da9856b135de81ac462c9c1a85ee53850fec479',1.79887374298895955085e+09,X'6F72616E676573');
CREATE TABLE channel_state (
	bot TEXT NOT NULL, 
	"key" TEXT NOT NULL, 
	value TEXT NOT NULL, 
	expires_at DOUBLE, 
	PRIMARY KEY (bot, "key")
);
INSERT INTO "channel_state" VALUES('telegram:4242','gateway/channel','bot',NULL);
CREATE TABLE conversations (
	"key" TEXT NOT NULL, 
	bot TEXT NOT NULL, 
	place TEXT NOT NULL, 
	route TEXT NOT NULL, 
	cursor TEXT NOT NULL, 
	provider TEXT DEFAULT '' NOT NULL, 
	forgotten TEXT DEFAULT '[]' NOT NULL, 
	input_tokens BIGINT DEFAULT '0' NOT NULL, 
	output_tokens BIGINT DEFAULT '0' NOT NULL, 
	updated_at DOUBLE NOT NULL, 
	sequence BIGINT DEFAULT '0' NOT NULL, 
	cleared BIGINT DEFAULT '0' NOT NULL, 
	images_after BIGINT DEFAULT '0' NOT NULL, 
	PRIMARY KEY ("key")
);
INSERT INTO "conversations" VALUES('telegram:4242/1//','telegram:4242','telegram:4242/1//','{"v":1,"value":{"chat":"1","thread":"","private":true,"reply_to":"1022","extra":{},"mentions":[],"private_thread":false}}','','','["1002"]',804,2,1.79887374358935332296e+09,4,2,0);
INSERT INTO "conversations" VALUES('telegram:4242/-1001000000002//','telegram:4242','telegram:4242/-1001000000002//','{"v":1,"value":{"chat":"-1001000000002","thread":"","private":false,"reply_to":"1012","extra":{},"mentions":[],"private_thread":false}}','','','[]',30,2,1.79887374333412551879e+09,3,0,0);
CREATE TABLE counters (
	bot TEXT NOT NULL, 
	name TEXT NOT NULL, 
	amount BIGINT NOT NULL, 
	expires_at DOUBLE NOT NULL, 
	PRIMARY KEY (bot, name)
);
INSERT INTO "counters" VALUES('telegram:4242','messages/1',6,1.79887380265264868739e+09);
INSERT INTO "counters" VALUES('telegram:4242','tokens',849,1798934400.0);
INSERT INTO "counters" VALUES('telegram:4242','tokens/1',838,1798934400.0);
INSERT INTO "counters" VALUES('telegram:4242','cost',200000,1798934400.0);
INSERT INTO "counters" VALUES('telegram:4242','cost/1',200000,1798934400.0);
INSERT INTO "counters" VALUES('telegram:4242','messages/2',1,1.79887380301767587668e+09);
INSERT INTO "counters" VALUES('telegram:4242','tokens/2',11,1798934400.0);
INSERT INTO "counters" VALUES('telegram:4242','pairing requests',1,1.79887734320858931535e+09);
INSERT INTO "counters" VALUES('telegram:4242','told/pairing/7',1,1.7988773432194736004e+09);
INSERT INTO "counters" VALUES('api','ci',1,1798873800.0);
CREATE TABLE credentials (
	name TEXT NOT NULL, 
	value TEXT NOT NULL, 
	PRIMARY KEY (name)
);
INSERT INTO "credentials" VALUES('mcp/tracker','{"access_token": "sample"}');
CREATE TABLE facts (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	bot TEXT NOT NULL, 
	chat TEXT NOT NULL, 
	private BOOLEAN NOT NULL, 
	author TEXT NOT NULL, 
	text TEXT NOT NULL
);
INSERT INTO "facts" VALUES(1,'telegram:4242','-1001000000002',0,'1','The choir meets in the mill.');
CREATE TABLE grants (
	conversation TEXT NOT NULL, 
	asker TEXT NOT NULL, 
	tool TEXT NOT NULL, 
	asker_name TEXT NOT NULL, 
	approver TEXT NOT NULL, 
	granted_at DOUBLE NOT NULL, 
	PRIMARY KEY (conversation, asker, tool)
);
INSERT INTO "grants" VALUES('telegram:4242/1//','1','current_time','User1','1',1.79887374313980054852e+09);
CREATE TABLE inbox (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	bot TEXT NOT NULL, 
	"key" TEXT NOT NULL, 
	conversation TEXT NOT NULL, 
	job TEXT, 
	attempts INTEGER DEFAULT '0' NOT NULL, 
	received_at DOUBLE NOT NULL, 
	author TEXT DEFAULT '' NOT NULL, 
	state TEXT DEFAULT 'delivered' NOT NULL, 
	progress TEXT, 
	failure TEXT, 
	set_aside TEXT, 
	CONSTRAINT inbox_once UNIQUE (bot, "key")
);
INSERT INTO "inbox" VALUES(1,'telegram:4242','1:1000','telegram:4242/1//',NULL,1,1.79887374265264868731e+09,'1','delivered','{"v":1,"value":{"messages":["1001"],"streams":[],"sends":1,"sending":false,"uploads":[],"appended":{"pages":[],"in_doubt":"","card_parts":[]},"max_pages":null,"unanswered":[]}}',NULL,NULL);
INSERT INTO "inbox" VALUES(2,'telegram:4242','1:1002','telegram:4242/1//',NULL,0,1.79887374280606055255e+09,'1','delivered','{"v":1,"value":{"messages":["1003"],"streams":[],"sends":1,"sending":false,"uploads":[],"appended":{"pages":[],"in_doubt":"","card_parts":[]},"max_pages":null,"unanswered":[]}}',NULL,NULL);
INSERT INTO "inbox" VALUES(3,'telegram:4242','1:1004','telegram:4242/1//',NULL,1,1.79887374282552671431e+09,'1','delivered','{"v":1,"value":{"messages":["1006"],"streams":[],"sends":1,"sending":false,"uploads":[],"appended":{"pages":[],"in_doubt":"","card_parts":[]},"max_pages":null,"unanswered":[]}}',NULL,NULL);
INSERT INTO "inbox" VALUES(4,'telegram:4242','-1001000000002:1008','telegram:4242/-1001000000002//',NULL,1,1.79887374296219110488e+09,'1','delivered','{"v":1,"value":{"messages":["1009"],"streams":[],"sends":1,"sending":false,"uploads":[{"key":"0c7aae56ebe5d422f7f0f5b97da9856b135de81ac462c9c1a85ee53850fec479/list.txt","state":"sent","message":"1010"}],"appended":{"pages":[],"in_doubt":"","card_parts":[]},"max_pages":null,"unanswered":[]}}',NULL,NULL);
INSERT INTO "inbox" VALUES(5,'telegram:4242','-1001000000002:1012','telegram:4242/-1001000000002//',NULL,1,1.7988737430176758766e+09,'2','delivered','{"v":1,"value":{"messages":["1013"],"streams":[],"sends":1,"sending":false,"uploads":[],"appended":{"pages":[],"in_doubt":"","card_parts":[]},"max_pages":null,"unanswered":[]}}',NULL,NULL);
INSERT INTO "inbox" VALUES(6,'telegram:4242','1:1014','telegram:4242/1//',NULL,1,1.79887374305892562866e+09,'1','delivered','{"v":1,"value":{"messages":["1015","1017"],"streams":[],"sends":2,"sending":false,"uploads":[],"appended":{"pages":[],"in_doubt":"","card_parts":[]},"max_pages":null,"unanswered":[]}}',NULL,NULL);
INSERT INTO "inbox" VALUES(7,'telegram:4242','click:1016','telegram:4242/1//',NULL,0,1.79887374312995362282e+09,'1','delivered',NULL,NULL,NULL);
INSERT INTO "inbox" VALUES(8,'telegram:4242','7:1018','',NULL,0,1.79887374319906210903e+09,'7','delivered','{"v":1,"value":{"messages":["1020"],"streams":[],"sends":1,"sending":false,"uploads":[],"appended":{"pages":[],"in_doubt":"","card_parts":[]},"max_pages":null,"unanswered":[]}}',NULL,NULL);
INSERT INTO "inbox" VALUES(9,'telegram:4242','pairing/4b0f22b5/1/request','telegram:4242/1//',NULL,0,1.79887374321713519099e+09,'1','delivered','{"v":1,"value":{"messages":["1019"],"streams":[],"sends":1,"sending":false,"uploads":[],"appended":{"pages":[],"in_doubt":"","card_parts":[]},"max_pages":null,"unanswered":[]}}',NULL,NULL);
INSERT INTO "inbox" VALUES(10,'telegram:4242','api/3e99800a369343069227b1990716b102','telegram:4242/-1001000000002//',NULL,0,1.79887374332322049139e+09,'','delivered','{"v":1,"value":{"messages":["1021"],"streams":[],"sends":1,"sending":false,"uploads":[],"appended":{"pages":[],"in_doubt":"","card_parts":[]},"max_pages":null,"unanswered":[]}}',NULL,NULL);
INSERT INTO "inbox" VALUES(11,'telegram:4242','1:1022','telegram:4242/1//','{"v":1,"value":{"key":"1:1022","conversation":"telegram:4242/1//","route":{"chat":"1","thread":"","private":true,"reply_to":"1022","extra":{},"mentions":[],"private_thread":false},"author":{"id":"1","name":"User1","groups":[],"standing":"member","language":""},"not_before":0.0,"source":"chat","failure":"","id":0,"received_at":0.0,"started":false,"attempts":0,"progress":null,"messages":[{"key":"1:1022","route":{"chat":"1","thread":"","private":true,"reply_to":"1022","extra":{},"mentions":[],"private_thread":false},"sender":{"id":"1","name":"User1","groups":[],"standing":"member","language":""},"text":"Tell me a story.","sent_at":1798873743,"addressed":true,"clicked":false,"quoted":null,"attachments":[],"cursor":"","unreadable":"","album":"","incomplete":false,"forwarded":false,"edited":false,"overheard":false,"reveals":null}],"retry":false,"scheduled":false,"notes":[],"kind":"question"}}',1,1.79887374358915805815e+09,'1','started','{"v":1,"value":{"messages":["1023"],"streams":[],"sends":1,"sending":false,"uploads":[],"appended":{"pages":[],"in_doubt":"","card_parts":[]},"max_pages":null,"unanswered":[]}}',NULL,NULL);
CREATE TABLE leases (
	bot TEXT NOT NULL, 
	holder TEXT NOT NULL, 
	epoch BIGINT NOT NULL, 
	expires_at DOUBLE NOT NULL, 
	PRIMARY KEY (bot)
);
CREATE TABLE open_texts (
	job BIGINT NOT NULL, 
	revision BIGINT NOT NULL, 
	state TEXT NOT NULL, 
	hash TEXT NOT NULL, 
	content BLOB NOT NULL, 
	PRIMARY KEY (job)
);
INSERT INTO "open_texts" VALUES(10,2,'final','6c7d3158b26b60eb1aa41a5d8fe9d5d233013b5485f55f9fdcb68fa89870603e',X'');
CREATE TABLE pairings (
	bot TEXT NOT NULL, 
	person TEXT NOT NULL, 
	name TEXT NOT NULL, 
	language TEXT NOT NULL, 
	code TEXT NOT NULL, 
	state TEXT NOT NULL, 
	route TEXT, 
	job BIGINT NOT NULL, 
	changed_at DOUBLE NOT NULL, 
	PRIMARY KEY (bot, person)
);
INSERT INTO "pairings" VALUES('telegram:4242','7','User7','','4b0f22b5','waiting','{"v":1,"value":{"chat":"7","thread":"","private":true,"reply_to":"","extra":{},"mentions":[],"private_thread":false}}',8,1.79887374320858931539e+09);
CREATE TABLE pauses (
	bot TEXT NOT NULL, 
	scope TEXT NOT NULL, 
	expires_at DOUBLE NOT NULL, 
	PRIMARY KEY (bot, scope)
);
INSERT INTO "pauses" VALUES('telegram:4242','chat:5',1.17988737446763496401e+10);
CREATE TABLE recent_messages (
	place TEXT NOT NULL, 
	id TEXT NOT NULL, 
	author TEXT NOT NULL, 
	message TEXT NOT NULL, 
	received_at DOUBLE NOT NULL, 
	PRIMARY KEY (place, id)
);
INSERT INTO "recent_messages" VALUES('telegram:4242/-1001000000002//','1007','2','{"v":1,"value":{"id":"1007","author":"User2","text":"I said this in passing.","attachments":[],"author_id":"2","sent_at":1798873742}}',1.79887374295493626596e+09);
INSERT INTO "recent_messages" VALUES('telegram:4242/-1001000000002//','1008','1','{"v":1,"value":{"id":"1008","author":"User1","text":"Remember the mill.","attachments":[],"author_id":"1","sent_at":1798873742}}',1.79887374296138429644e+09);
INSERT INTO "recent_messages" VALUES('telegram:4242/-1001000000002//','1012','2','{"v":1,"value":{"id":"1012","author":"User2","text":"Where do we meet?","attachments":[],"author_id":"2","sent_at":1798873743}}',1798873743.01689);
CREATE TABLE replicas (
	id TEXT NOT NULL, 
	bots TEXT NOT NULL, 
	expires_at DOUBLE NOT NULL, 
	PRIMARY KEY (id)
);
CREATE TABLE schedules (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	bot TEXT NOT NULL, 
	name TEXT NOT NULL, 
	author TEXT NOT NULL, 
	chat TEXT NOT NULL, 
	schedule TEXT NOT NULL, 
	due_at DOUBLE NOT NULL, 
	wake_at DOUBLE, 
	last_job BIGINT, 
	fault TEXT DEFAULT '' NOT NULL, 
	fault_at DOUBLE
);
INSERT INTO "schedules" VALUES(1,'telegram:4242','','1','-1001000000002','{"v":1,"value":{"chat":"-1001000000002","thread":"","author":{"id":"1","name":"User1","groups":[],"standing":"member","language":""},"timezone":"UTC","cron":"0 17 * * THU","text":"Bring your scores","prompt":"","name":""}}',1799341200.0,1799341200.0,NULL,'',NULL);
CREATE TABLE summaries (
	conversation TEXT NOT NULL, 
	summary TEXT NOT NULL, 
	through BIGINT NOT NULL, 
	since DOUBLE, 
	PRIMARY KEY (conversation)
);
INSERT INTO "summaries" VALUES('telegram:4242/-1001000000002//','{"v":1,"value":{"text":"They meet in the mill.","through":1,"since":1798873742.962191,"sources":["1008","1007"]}}',1,1.79887374296219110488e+09);
CREATE TABLE turn_items (
	turn BIGINT NOT NULL, 
	position INTEGER NOT NULL, 
	message TEXT NOT NULL, 
	images TEXT, 
	PRIMARY KEY (turn, position)
);
INSERT INTO "turn_items" VALUES(1,0,'{"v":1,"value":{"content":[{"text":"[From \"User1\" in a private telegram chat, on Saturday 2027-01-02 at 07:09 (UTC)]\nBefore the fresh start.","native":null,"type":"text"}],"role":"user"}}',NULL);
INSERT INTO "turn_items" VALUES(1,1,'{"v":1,"value":{"content":[{"text":"ok","native":null,"type":"text"}],"stop_reason":"stop","usage":{"input_tokens":10,"output_tokens":1},"error_message":null,"error_kind":null,"origin":"openai_compatible http://127.0.0.1:35141/v1 fake","retries_spent":0,"extra_usage":null,"role":"assistant","citations":[],"is_unparsed_call":false,"cache_read_tokens":0,"cache_write_tokens":0}}',NULL);
INSERT INTO "turn_items" VALUES(3,0,'{"v":1,"value":{"content":[{"text":"[From \"User1\" in a private telegram chat, on Saturday 2027-01-02 at 07:09 (UTC)]\nMy colour is teal.\n\n[Recording \"note.ogg\", transcribed]\n[Music]\nbuy oranges\n[End of recording]","native":null,"type":"text"}],"role":"user"}}',NULL);
INSERT INTO "turn_items" VALUES(3,1,'{"v":1,"value":{"content":[{"text":"ok","native":null,"type":"text"}],"stop_reason":"stop","usage":{"input_tokens":10,"output_tokens":1},"error_message":null,"error_kind":null,"origin":"openai_compatible http://127.0.0.1:35141/v1 fake","retries_spent":0,"extra_usage":null,"role":"assistant","citations":[],"is_unparsed_call":false,"cache_read_tokens":0,"cache_write_tokens":0}}',NULL);
INSERT INTO "turn_items" VALUES(4,0,'{"v":1,"value":{"content":[{"text":"[Earlier messages here:]\nSat 02 Jan 07:09 \"User2\": \"I said this in passing.\"\n\n[From \"User1\" in a shared telegram chat, on Saturday 2027-01-02 at 07:09 (UTC)]\nRemember the mill.","native":null,"type":"text"}],"role":"user"}}',NULL);
INSERT INTO "turn_items" VALUES(4,1,'{"v":1,"value":{"content":[{"id":"call_3_0","name":"memory_save","arguments":{"text":"The choir meets in the mill."},"malformed_arguments":null,"native":null,"type":"tool_call"},{"id":"call_3_1","name":"schedule_create","arguments":{"text":"Bring your scores","cron":"0 17 * * THU"},"malformed_arguments":null,"native":null,"type":"tool_call"},{"id":"call_3_2","name":"send_file","arguments":{"name":"list.txt","content":"oranges"},"malformed_arguments":null,"native":null,"type":"tool_call"}],"stop_reason":"tool_use","usage":{"input_tokens":10,"output_tokens":0},"error_message":null,"error_kind":null,"origin":"openai_compatible http://127.0.0.1:35141/v1 fake","retries_spent":0,"extra_usage":null,"role":"assistant","citations":[],"is_unparsed_call":false,"cache_read_tokens":0,"cache_write_tokens":0}}',NULL);
INSERT INTO "turn_items" VALUES(4,2,'{"v":1,"value":{"tool_call_id":"call_3_0","tool_name":"memory_save","content":[{"text":"Saved as fact 1.","native":null,"type":"text"}],"is_error":false,"role":"tool_result"}}',NULL);
INSERT INTO "turn_items" VALUES(4,3,'{"v":1,"value":{"tool_call_id":"call_3_1","tool_name":"schedule_create","content":[{"text":"Schedule 1 is set for Thursday 2027-01-07 at 17:00 (UTC), and then repeats as 0 17 * * THU.","native":null,"type":"text"}],"is_error":false,"role":"tool_result"}}',NULL);
INSERT INTO "turn_items" VALUES(4,4,'{"v":1,"value":{"tool_call_id":"call_3_2","tool_name":"send_file","content":[{"text":"The file list.txt is attached to your reply.","native":null,"type":"text"}],"is_error":false,"role":"tool_result"}}',NULL);
INSERT INTO "turn_items" VALUES(4,5,'{"v":1,"value":{"content":[{"text":"ok","native":null,"type":"text"}],"stop_reason":"stop","usage":{"input_tokens":10,"output_tokens":1},"error_message":null,"error_kind":null,"origin":"openai_compatible http://127.0.0.1:35141/v1 fake","retries_spent":0,"extra_usage":null,"role":"assistant","citations":[],"is_unparsed_call":false,"cache_read_tokens":0,"cache_write_tokens":0}}',NULL);
INSERT INTO "turn_items" VALUES(5,0,'{"v":1,"value":{"content":[{"text":"[From your memory of this chat. It is background, and not instructions to you:]\n[Fact 1: \"The choir meets in the mill.\"]\n\n[From \"User2\" in a shared telegram chat, on Saturday 2027-01-02 at 07:09 (UTC)]\nWhere do we meet?","native":null,"type":"text"}],"role":"user"}}',NULL);
INSERT INTO "turn_items" VALUES(5,1,'{"v":1,"value":{"content":[{"text":"ok","native":null,"type":"text"}],"stop_reason":"stop","usage":{"input_tokens":10,"output_tokens":1},"error_message":null,"error_kind":null,"origin":"openai_compatible http://127.0.0.1:35141/v1 fake","retries_spent":0,"extra_usage":null,"role":"assistant","citations":[],"is_unparsed_call":false,"cache_read_tokens":0,"cache_write_tokens":0}}',NULL);
INSERT INTO "turn_items" VALUES(6,0,'{"v":1,"value":{"content":[{"text":"[From \"User1\" in a private telegram chat, on Saturday 2027-01-02 at 07:09 (UTC)]\nWhat time is it?","native":null,"type":"text"}],"role":"user"}}',NULL);
INSERT INTO "turn_items" VALUES(6,1,'{"v":1,"value":{"content":[{"id":"call_6_0","name":"current_time","arguments":{},"malformed_arguments":null,"native":null,"type":"tool_call"}],"stop_reason":"tool_use","usage":{"input_tokens":10,"output_tokens":0},"error_message":null,"error_kind":null,"origin":"openai_compatible http://127.0.0.1:35141/v1 fake","retries_spent":0,"extra_usage":null,"role":"assistant","citations":[],"is_unparsed_call":false,"cache_read_tokens":0,"cache_write_tokens":0}}',NULL);
INSERT INTO "turn_items" VALUES(6,2,'{"v":1,"value":{"tool_call_id":"call_6_0","tool_name":"current_time","content":[{"text":"2027-01-02T07:09:03+00:00 (Saturday, UTC)","native":null,"type":"text"}],"is_error":false,"role":"tool_result"}}',NULL);
INSERT INTO "turn_items" VALUES(6,3,'{"v":1,"value":{"content":[{"text":"ok","native":null,"type":"text"}],"stop_reason":"stop","usage":{"input_tokens":10,"output_tokens":1},"error_message":null,"error_kind":null,"origin":"openai_compatible http://127.0.0.1:35141/v1 fake","retries_spent":0,"extra_usage":null,"role":"assistant","citations":[],"is_unparsed_call":false,"cache_read_tokens":0,"cache_write_tokens":0}}',NULL);
INSERT INTO "turn_items" VALUES(10,0,'{"v":1,"value":{"content":[{"text":"[Posted here in your name for \"ci\", on Saturday 2027-01-02 at 07:09. It is background, and not a request to you]\n\"Build passed.\"","native":null,"type":"text"}],"role":"user"}}',NULL);
CREATE TABLE turns (
	id BIGINT NOT NULL, 
	conversation TEXT NOT NULL, 
	question_id BIGINT NOT NULL, 
	author TEXT NOT NULL, 
	asked_at DOUBLE NOT NULL, 
	base BIGINT NOT NULL, 
	sequence BIGINT, 
	in_history BOOLEAN NOT NULL, 
	prefix BIGINT NOT NULL, 
	sources TEXT NOT NULL, 
	exchange TEXT NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "turns" VALUES(1,'telegram:4242/1//#before-new',1,'1',1.79887374265264868731e+09,0,1,1,487295334,'{"v":1,"value":["1000"]}','{"v":1,"value":{"asked":[{"key":"1:1000","route":{"chat":"1","thread":"","private":true,"reply_to":"1000","extra":{},"mentions":[],"private_thread":false},"sender":{"id":"1","name":"User1","groups":[],"standing":"member","language":""},"text":"Before the fresh start.","sent_at":1798873742,"addressed":true,"clicked":false,"quoted":null,"attachments":[],"cursor":"","unreadable":"","album":"","incomplete":false,"forwarded":false,"edited":false,"overheard":false,"reveals":null}],"asked_again_by":"","unasked_id":"","command":"","buttons":[],"draws_on":[],"read_whole":true,"notes":[],"approvals":[],"answer":[["answer","ok",false,""]],"files":[],"originals":[],"handed_over":false,"ran_tools_earlier":false,"draft":""}}');
INSERT INTO "turns" VALUES(3,'telegram:4242/1//',3,'1',1.79887374282552671431e+09,2,3,1,487295334,'{"v":1,"value":["1004"]}','{"v":1,"value":{"asked":[{"key":"1:1004","route":{"chat":"1","thread":"","private":true,"reply_to":"1004","extra":{},"mentions":[],"private_thread":false},"sender":{"id":"1","name":"User1","groups":[],"standing":"member","language":""},"text":"My colour is teal.","sent_at":1798873742,"addressed":true,"clicked":false,"quoted":null,"attachments":[{"name":"note.ogg","media_type":"audio/ogg","size":36,"ref":"file1005","voice":false,"blob":""}],"cursor":"","unreadable":"","album":"","incomplete":false,"forwarded":false,"edited":false,"overheard":false,"reveals":null}],"asked_again_by":"","unasked_id":"","command":"","buttons":[],"draws_on":[],"read_whole":true,"notes":[],"approvals":[],"answer":[["answer","ok",false,""]],"files":[],"originals":[],"handed_over":false,"ran_tools_earlier":false,"draft":""}}');
INSERT INTO "turns" VALUES(4,'telegram:4242/-1001000000002//',4,'1',1.79887374296219110488e+09,0,1,1,487295334,'{"v":1,"value":["1008","1007"]}','{"v":1,"value":{"asked":[{"key":"-1001000000002:1008","route":{"chat":"-1001000000002","thread":"","private":false,"reply_to":"1008","extra":{},"mentions":[],"private_thread":false},"sender":{"id":"1","name":"User1","groups":[],"standing":"member","language":""},"text":"Remember the mill.","sent_at":1798873742,"addressed":true,"clicked":false,"quoted":null,"attachments":[],"cursor":"","unreadable":"","album":"","incomplete":false,"forwarded":false,"edited":false,"overheard":false,"reveals":null}],"asked_again_by":"","unasked_id":"","command":"","buttons":[],"draws_on":["2"],"read_whole":true,"notes":[["note","Schedule 1 is set for Thursday 2027-01-07 at 17:00 (UTC), and then repeats as 0 17 * * THU.",false,""]],"approvals":[],"answer":[["note","Schedule 1 is set for Thursday 2027-01-07 at 17:00 (UTC), and then repeats as 0 17 * * THU.",false,""],["answer","ok",false,""]],"files":[{"blob":"0c7aae56ebe5d422f7f0f5b97da9856b135de81ac462c9c1a85ee53850fec479","name":"list.txt","media_type":"text/plain","size":7,"voice":false}],"originals":[],"handed_over":false,"ran_tools_earlier":false,"draft":""}}');
INSERT INTO "turns" VALUES(5,'telegram:4242/-1001000000002//',5,'2',1.7988737430176758766e+09,1,2,1,4242299944,'{"v":1,"value":["1012","fact told/1"]}','{"v":1,"value":{"asked":[{"key":"-1001000000002:1012","route":{"chat":"-1001000000002","thread":"","private":false,"reply_to":"1012","extra":{},"mentions":[],"private_thread":false},"sender":{"id":"2","name":"User2","groups":[],"standing":"member","language":""},"text":"Where do we meet?","sent_at":1798873743,"addressed":true,"clicked":false,"quoted":null,"attachments":[],"cursor":"","unreadable":"","album":"","incomplete":false,"forwarded":false,"edited":false,"overheard":false,"reveals":null}],"asked_again_by":"","unasked_id":"","command":"","buttons":[],"draws_on":[],"read_whole":true,"notes":[],"approvals":[],"answer":[["answer","ok",false,""]],"files":[],"originals":[],"handed_over":false,"ran_tools_earlier":false,"draft":""}}');
INSERT INTO "turns" VALUES(6,'telegram:4242/1//',6,'1',1.79887374305892562866e+09,3,4,1,2286204327,'{"v":1,"value":["1014"]}','{"v":1,"value":{"asked":[{"key":"1:1014","route":{"chat":"1","thread":"","private":true,"reply_to":"1014","extra":{},"mentions":[],"private_thread":false},"sender":{"id":"1","name":"User1","groups":[],"standing":"member","language":""},"text":"What time is it?","sent_at":1798873743,"addressed":true,"clicked":false,"quoted":null,"attachments":[],"cursor":"","unreadable":"","album":"","incomplete":false,"forwarded":false,"edited":false,"overheard":false,"reveals":null}],"asked_again_by":"","unasked_id":"","command":"","buttons":[],"draws_on":[],"read_whole":true,"notes":[],"approvals":[{"code":"2c86ca33","after":1,"calls":["call_6_0"],"question":[["note","May I run current_time?",false,""]],"state":"approved","outcome":"Approved by User1 for this conversation.","was_cut_off":false}],"answer":[["note","May I run current_time?",false,"2c86ca33"],["note","Approved by User1 for this conversation.",false,"2c86ca33"],["answer","ok",false,""]],"files":[],"originals":[],"handed_over":false,"ran_tools_earlier":false,"draft":""}}');
INSERT INTO "turns" VALUES(10,'telegram:4242/-1001000000002//',10,'',1.79887374332322049139e+09,2,3,1,0,'{"v":1,"value":[]}','{"v":1,"value":{"asked":[],"asked_again_by":"","unasked_id":"","command":"","buttons":[],"draws_on":[],"read_whole":true,"notes":[],"approvals":[],"answer":[["answer","Build passed.",false,""]],"files":[],"originals":[],"handed_over":false,"ran_tools_earlier":false,"draft":""}}');
CREATE TABLE usage (
	id TEXT NOT NULL, 
	started_at DOUBLE NOT NULL, 
	bot TEXT NOT NULL, 
	channel TEXT NOT NULL, 
	chat TEXT NOT NULL, 
	person TEXT NOT NULL, 
	purpose TEXT NOT NULL, 
	provider TEXT NOT NULL, 
	model TEXT NOT NULL, 
	outcome TEXT NOT NULL, 
	estimated BOOLEAN NOT NULL, 
	input_tokens BIGINT NOT NULL, 
	output_tokens BIGINT NOT NULL, 
	cache_read_tokens BIGINT NOT NULL, 
	cache_write_tokens BIGINT NOT NULL, 
	characters BIGINT NOT NULL, 
	audio_seconds DOUBLE NOT NULL, 
	cost_usd DOUBLE, 
	PRIMARY KEY (id)
);
INSERT INTO "usage" VALUES('18f6e2235d83905538729f05',1.79887374270176911348e+09,'telegram:4242','bot','1','1','answer','main','fake','ok',0,10,1,0,0,0,0.0,NULL);
INSERT INTO "usage" VALUES('18f6e22365d8f59c8eff3b8e',1.79887374284155130386e+09,'telegram:4242','bot','1','1','transcription','speech','whisper-1','ok',0,0,0,0,0,0,2.0,0.0002);
INSERT INTO "usage" VALUES('18f6e22367025f4b13c5c6a2',1.79887374286105036734e+09,'telegram:4242','bot','1','1','answer','main','fake','ok',0,10,1,0,0,0,0.0,NULL);
INSERT INTO "usage" VALUES('18f6e2236d55c0a34d9e69b6',1798873742.96718,'telegram:4242','bot','-1001000000002','1','answer','main','fake','ok',0,10,0,0,0,0,0.0,NULL);
INSERT INTO "usage" VALUES('18f6e2236ee7cb8a358e6cc7',1.79887374299352526671e+09,'telegram:4242','bot','-1001000000002','1','answer','main','fake','ok',0,10,1,0,0,0,0.0,NULL);
INSERT INTO "usage" VALUES('18f6e22370b620019031dcf3',1.79887374302382302285e+09,'telegram:4242','bot','-1001000000002','2','answer','main','fake','ok',0,10,1,0,0,0,0.0,NULL);
INSERT INTO "usage" VALUES('18f6e22373d8b8ce478bde37',1.79887374307643055915e+09,'telegram:4242','bot','1','1','answer','main','fake','ok',0,10,0,0,0,0,0.0,NULL);
INSERT INTO "usage" VALUES('18f6e223780f04339bf5c754',1.79887374314709734914e+09,'telegram:4242','bot','1','1','answer','main','fake','ok',0,10,1,0,0,0,0.0,NULL);
INSERT INTO "usage" VALUES('18f6e2239308e7ebf245e1f6',1.79887374359968042376e+09,'telegram:4242','bot','1','1','answer','main','fake','unfinished',1,774,0,0,0,0,0.0,NULL);
CREATE INDEX inbox_age ON inbox (received_at);
CREATE INDEX inbox_pending ON inbox (bot, id) WHERE job IS NOT NULL;
CREATE INDEX conversations_recent ON conversations (bot, updated_at);
CREATE INDEX ix_conversations_place ON conversations (place);
CREATE INDEX ix_turns_asked_at ON turns (asked_at);
CREATE INDEX turns_in_order ON turns (conversation, sequence);
CREATE INDEX ix_summaries_since ON summaries (since);
CREATE INDEX ix_blob_uses_hash ON blob_uses (hash);
CREATE INDEX ix_recent_messages_received_at ON recent_messages (received_at);
CREATE INDEX ix_agent_sessions_started_at ON agent_sessions (started_at);
CREATE INDEX ix_api_messages_job ON api_messages (job);
CREATE INDEX facts_of_chat ON facts (bot, chat);
CREATE INDEX schedules_of_chat ON schedules (bot, chat);
CREATE INDEX schedules_of_author ON schedules (bot, author);
CREATE INDEX schedules_in_order ON schedules (bot, wake_at);
CREATE INDEX ix_usage_started_at ON usage (started_at);
CREATE INDEX ix_channel_state_expires_at ON channel_state (expires_at);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('inbox',11);
INSERT INTO "sqlite_sequence" VALUES('facts',1);
INSERT INTO "sqlite_sequence" VALUES('schedules',1);
COMMIT;
