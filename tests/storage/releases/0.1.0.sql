PRAGMA application_id = 1869440116;
PRAGMA user_version = 1;
CREATE TABLE conversations (
        number INTEGER PRIMARY KEY,
        id TEXT NOT NULL UNIQUE,
        project TEXT NOT NULL,
        name TEXT NOT NULL DEFAULT '',  -- given by the user
        opening TEXT NOT NULL DEFAULT '',  -- the start of the first prompt
        forked_from TEXT,
        created_at REAL NOT NULL,
        updated_at REAL NOT NULL
    );
INSERT INTO conversations (number, id, project, name, opening, forked_from, created_at, updated_at) VALUES (1, '0123456789ab', '/projects/shop', 'cart total', 'the cart total is wrong', NULL, 1798804800.0, 1798804800.0);
CREATE INDEX conversations_by_project ON conversations (project, updated_at);
CREATE TABLE events (
        conversation TEXT NOT NULL REFERENCES conversations (id) ON DELETE CASCADE,
        position INTEGER NOT NULL,
        body TEXT NOT NULL,
        PRIMARY KEY (conversation, position)
    );
INSERT INTO events (conversation, position, body) VALUES ('0123456789ab', 0, '{"type":"turn_started","id":"t1","prompt":"the cart total is wrong","at":1798804800.0}');
INSERT INTO events (conversation, position, body) VALUES ('0123456789ab', 1, '{"type":"context_added","label":"Image","text":"cart.png","reason":"mentioned","images":[{"name":"cart.png","media_type":"image/png","data":"iVBORw0KGgoAAQIDBAUGBwgJCgsMDQ4PEBESExQVFhcYGRobHB0eHyAhIiMkJSYnKCkqKywtLi8wMTIzNDU2Nzg5Ojs8PT4/QEFCQ0RFRkdISUpLTE1OT1BRUlNUVVZXWFlaW1xdXl9gYWJjZGVmZ2hpamtsbW5vcHFyc3R1dnd4eXp7fH1+f4CBgoOEhYaHiImKi4yNjo+QkZKTlJWWl5iZmpucnZ6foKGio6SlpqeoqaqrrK2ur7CxsrO0tba3uLm6u7y9vr/AwcLDxMXGx8jJysvMzc7P0NHS09TV1tfY2drb3N3e3+Dh4uPk5ebn6Onq6+zt7u/w8fLz9PX29/j5+vv8/f7/"}],"at":1798804800.0}');
INSERT INTO events (conversation, position, body) VALUES ('0123456789ab', 2, '{"type":"retrying","reason":"The server is overloaded.","attempt":2,"attempts":5,"delay_s":1.0,"at":1798804800.0}');
INSERT INTO events (conversation, position, body) VALUES ('0123456789ab', 3, '{"type":"request_started","id":"r1","provider":"claude","model":"sonnet","at":1798804800.0}');
INSERT INTO events (conversation, position, body) VALUES ('0123456789ab', 4, '{"type":"request_finished","id":"r1","stop":"end_turn","meter":{"provider":"claude","model":"sonnet","usage":{"input_tokens":1200,"output_tokens":80},"cost_usd":0.25,"seconds":1.5},"message":{"type":"assistant","parts":[{"type":"reasoning","text":"Hm.","extra":{"signature":"s"}},{"type":"opaque","extra":{"type":"x"}},{"type":"call","id":"c1","name":"edit_file","arguments":"{}"}],"origin":"claude/sonnet"},"at":1798804800.0}');
INSERT INTO events (conversation, position, body) VALUES ('0123456789ab', 5, '{"type":"call_proposed","call_id":"c1","name":"edit_file","summary":"cart.py","at":1798804800.0}');
INSERT INTO events (conversation, position, body) VALUES ('0123456789ab', 6, '{"type":"approval_requested","approval":{"id":"a1","kind":"edit","call_ids":["c1"],"diffs":[{"path":"cart.py","status":"modified","hunks":[{"old_start":1,"new_start":1,"lines":[" def total():\n","-    return 1\n","+    return 2\n"]}],"added":1,"removed":1}]},"at":1798804800.0}');
INSERT INTO events (conversation, position, body) VALUES ('0123456789ab', 7, '{"type":"approval_decided","id":"a1","approved":true,"at":1798804800.0}');
INSERT INTO events (conversation, position, body) VALUES ('0123456789ab', 8, '{"type":"call_started","call_id":"c1","at":1798804800.0}');
INSERT INTO events (conversation, position, body) VALUES ('0123456789ab', 9, '{"type":"call_finished","call_id":"c1","state":"applied","result":"Edited cart.py.","diffs":[{"path":"cart.py","status":"modified","hunks":[{"old_start":1,"new_start":1,"lines":[" def total():\n","-    return 1\n","+    return 2\n"]}],"added":1,"removed":1}],"images":[{"name":"cart.png","media_type":"image/png","data":"iVBORw0KGgoAAQIDBAUGBwgJCgsMDQ4PEBESExQVFhcYGRobHB0eHyAhIiMkJSYnKCkqKywtLi8wMTIzNDU2Nzg5Ojs8PT4/QEFCQ0RFRkdISUpLTE1OT1BRUlNUVVZXWFlaW1xdXl9gYWJjZGVmZ2hpamtsbW5vcHFyc3R1dnd4eXp7fH1+f4CBgoOEhYaHiImKi4yNjo+QkZKTlJWWl5iZmpucnZ6foKGio6SlpqeoqaqrrK2ur7CxsrO0tba3uLm6u7y9vr/AwcLDxMXGx8jJysvMzc7P0NHS09TV1tfY2drb3N3e3+Dh4uPk5ebn6Onq6+zt7u/w8fLz9PX29/j5+vv8/f7/"}],"at":1798804800.0}');
INSERT INTO events (conversation, position, body) VALUES ('0123456789ab', 10, '{"type":"steered","text":"keep it short","at":1798804800.0}');
INSERT INTO events (conversation, position, body) VALUES ('0123456789ab', 11, '{"type":"request_started","id":"r2","provider":"claude","model":"sonnet","at":1798804800.0}');
INSERT INTO events (conversation, position, body) VALUES ('0123456789ab', 12, '{"type":"request_finished","id":"r2","stop":"end_turn","meter":{"provider":"claude","model":"sonnet","usage":{"input_tokens":1200,"output_tokens":80},"cost_usd":0.25,"seconds":1.5},"message":{"type":"assistant","parts":[{"type":"text","text":"The discount now comes before tax."}],"origin":"claude/sonnet"},"at":1798804800.0}');
INSERT INTO events (conversation, position, body) VALUES ('0123456789ab', 13, '{"type":"turn_finished","reason":"end_turn","at":1798804800.0}');
INSERT INTO events (conversation, position, body) VALUES ('0123456789ab', 14, '{"type":"turn_started","id":"t2","prompt":"a prompt that was taken back","at":1798804800.0}');
INSERT INTO events (conversation, position, body) VALUES ('0123456789ab', 15, '{"type":"turn_finished","reason":"cancelled","at":1798804800.0}');
INSERT INTO events (conversation, position, body) VALUES ('0123456789ab', 16, '{"type":"rewound","turn_id":"t2","at":1798804800.0}');
INSERT INTO events (conversation, position, body) VALUES ('0123456789ab', 17, '{"type":"notice","text":"Rewound the conversation.","at":1798804800.0}');
INSERT INTO events (conversation, position, body) VALUES ('0123456789ab', 18, '{"type":"turn_started","id":"t3","prompt":"/compact","chore":true,"at":1798804800.0}');
INSERT INTO events (conversation, position, body) VALUES ('0123456789ab', 19, '{"type":"compacted","kept":100,"longest_kept":1000,"tokens_before":1200,"tokens_after":900,"at":1798804800.0}');
INSERT INTO events (conversation, position, body) VALUES ('0123456789ab', 20, '{"type":"turn_finished","reason":"end_turn","at":1798804800.0}');
CREATE VIRTUAL TABLE passages USING fts5 (
        text, speaker UNINDEXED, turn UNINDEXED, tokenize = 'unicode61 remove_diacritics 2', prefix = '1 2'
    );
INSERT INTO passages (rowid, text, speaker, turn) VALUES (4294967296, 'the cart total is wrong', 'user', 't1');
INSERT INTO passages (rowid, text, speaker, turn) VALUES (4294967306, 'keep it short', 'user', '');
INSERT INTO passages (rowid, text, speaker, turn) VALUES (4294967308, 'The discount now comes before tax.', 'model', '');
INSERT INTO passages (rowid, text, speaker, turn) VALUES (4294967314, '/compact', 'chore', 't3');
CREATE TABLE requests (
        at REAL NOT NULL,
        day TEXT NOT NULL,  -- on the user's calendar at that moment
        project TEXT NOT NULL,
        conversation TEXT NOT NULL,
        purpose TEXT NOT NULL,
        provider TEXT NOT NULL,
        model TEXT NOT NULL,
        input_tokens INTEGER NOT NULL,
        cache_read_tokens INTEGER NOT NULL,
        cache_write_tokens INTEGER NOT NULL,
        output_tokens INTEGER NOT NULL,
        reasoning_tokens INTEGER NOT NULL,
        cost_usd REAL,  -- null is unknown
        cache_saved_usd REAL NOT NULL,
        estimated INTEGER NOT NULL,
        seconds REAL NOT NULL,
        first_token_s REAL,
        context_window INTEGER,
        error TEXT NOT NULL
    );
INSERT INTO requests (at, day, project, conversation, purpose, provider, model, input_tokens, cache_read_tokens, cache_write_tokens, output_tokens, reasoning_tokens, cost_usd, cache_saved_usd, estimated, seconds, first_token_s, context_window, error) VALUES (1798804800.0, '2027-01-01', '/projects/shop', '0123456789ab', 'agent', 'claude', 'sonnet', 1200, 0, 0, 80, 0, 0.25, 0.0, 0, 1.5, NULL, NULL, '');
INSERT INTO requests (at, day, project, conversation, purpose, provider, model, input_tokens, cache_read_tokens, cache_write_tokens, output_tokens, reasoning_tokens, cost_usd, cache_saved_usd, estimated, seconds, first_token_s, context_window, error) VALUES (1798804800.0, '2027-01-01', '/projects/shop', '0123456789ab', 'agent', 'claude', 'sonnet', 1200, 0, 0, 80, 0, 0.25, 0.0, 0, 1.5, NULL, NULL, '');
CREATE INDEX requests_by_time ON requests (at, cost_usd);
CREATE INDEX requests_by_conversation ON requests (conversation, at, cost_usd);
CREATE TABLE totals (
        scope TEXT, day TEXT, provider TEXT, model TEXT, project TEXT,
        requests INTEGER, errors INTEGER, priced INTEGER, unpriced INTEGER,
        input_tokens INTEGER, cache_read_tokens INTEGER, cache_write_tokens INTEGER,
        output_tokens INTEGER, reasoning_tokens INTEGER,
        priced_usd REAL, cache_saved_usd REAL,
        timed INTEGER, waiting_s REAL, timed_tokens INTEGER, writing_s REAL,
        PRIMARY KEY (scope, day, provider, model, project)
    ) WITHOUT ROWID;
INSERT INTO totals (scope, day, provider, model, project, requests, errors, priced, unpriced, input_tokens, cache_read_tokens, cache_write_tokens, output_tokens, reasoning_tokens, priced_usd, cache_saved_usd, timed, waiting_s, timed_tokens, writing_s) VALUES ('0123456789ab', '2027-01-01', 'claude', 'sonnet', '/projects/shop', 2, 0, 2, 0, 2400, 0, 0, 160, 0, 0.5, 0.0, 0, 0.0, 0, 0.0);
INSERT INTO totals (scope, day, provider, model, project, requests, errors, priced, unpriced, input_tokens, cache_read_tokens, cache_write_tokens, output_tokens, reasoning_tokens, priced_usd, cache_saved_usd, timed, waiting_s, timed_tokens, writing_s) VALUES ('models', '2027-01-01', 'claude', 'sonnet', '', 2, 0, 2, 0, 2400, 0, 0, 160, 0, 0.5, 0.0, 0, 0.0, 0, 0.0);
INSERT INTO totals (scope, day, provider, model, project, requests, errors, priced, unpriced, input_tokens, cache_read_tokens, cache_write_tokens, output_tokens, reasoning_tokens, priced_usd, cache_saved_usd, timed, waiting_s, timed_tokens, writing_s) VALUES ('projects', '2027-01-01', '', '', '/projects/shop', 2, 0, 2, 0, 2400, 0, 0, 160, 0, 0.5, 0.0, 0, 0.0, 0, 0.0);
CREATE TABLE model_states (
        provider TEXT, model TEXT, used_at REAL, failing INTEGER, last_error TEXT, last_error_at REAL,
        PRIMARY KEY (provider, model)
    ) WITHOUT ROWID;
INSERT INTO model_states (provider, model, used_at, failing, last_error, last_error_at) VALUES ('claude', 'sonnet', 1798804800.0, 0, '', NULL);
CREATE TABLE contest_runs (
        project TEXT NOT NULL,
        comparison TEXT NOT NULL,
        spec TEXT NOT NULL,
        at REAL NOT NULL,
        passed INTEGER,  -- null where no check ran
        won INTEGER NOT NULL,
        cost_usd REAL,  -- null is unknown
        seconds REAL NOT NULL
    );
CREATE INDEX contest_runs_by_project ON contest_runs (project, comparison);
CREATE TABLE suite_runs (
        project TEXT, suite TEXT, key TEXT, body TEXT NOT NULL,
        PRIMARY KEY (project, suite, key)
    ) WITHOUT ROWID;
CREATE TRIGGER forget_passages AFTER DELETE ON conversations BEGIN
        DELETE FROM passages WHERE rowid BETWEEN OLD.number << 32 AND ((OLD.number + 1) << 32) - 1;
    END;
CREATE TRIGGER add_request AFTER INSERT ON requests BEGIN
        INSERT INTO totals
        SELECT scope, NEW.day, provider, model, project,
            1, NEW.error != '',
            billable AND NEW.cost_usd IS NOT NULL, billable AND NEW.cost_usd IS NULL,
            NEW.input_tokens, NEW.cache_read_tokens, NEW.cache_write_tokens,
            NEW.output_tokens, NEW.reasoning_tokens,
            ifnull(NEW.cost_usd, 0), NEW.cache_saved_usd,
            timed, iif(timed, NEW.first_token_s, 0),
            iif(timed, NEW.output_tokens, 0), iif(timed, NEW.seconds - NEW.first_token_s, 0)
        FROM (SELECT NEW.conversation AS scope, NEW.provider AS provider, NEW.model AS model, NEW.project AS project
                UNION ALL SELECT 'models', NEW.provider, NEW.model, ''
                UNION ALL SELECT 'projects', '', '', NEW.project),
            (SELECT NEW.first_token_s IS NOT NULL AND NEW.error = '' AS timed,
                NEW.error = '' OR NEW.input_tokens + NEW.output_tokens > 0 AS billable)
        WHERE true
        ON CONFLICT DO UPDATE SET
            requests = requests + 1,
            errors = errors + excluded.errors,
            priced = priced + excluded.priced,
            unpriced = unpriced + excluded.unpriced,
            input_tokens = input_tokens + excluded.input_tokens,
            cache_read_tokens = cache_read_tokens + excluded.cache_read_tokens,
            cache_write_tokens = cache_write_tokens + excluded.cache_write_tokens,
            output_tokens = output_tokens + excluded.output_tokens,
            reasoning_tokens = reasoning_tokens + excluded.reasoning_tokens,
            priced_usd = priced_usd + excluded.priced_usd,
            cache_saved_usd = cache_saved_usd + excluded.cache_saved_usd,
            timed = timed + excluded.timed,
            waiting_s = waiting_s + excluded.waiting_s,
            timed_tokens = timed_tokens + excluded.timed_tokens,
            writing_s = writing_s + excluded.writing_s;

        INSERT INTO model_states
        VALUES (NEW.provider, NEW.model, NEW.at, NEW.error != '', NEW.error, iif(NEW.error != '', NEW.at, NULL))
        ON CONFLICT DO UPDATE SET
            used_at = excluded.used_at,
            failing = excluded.failing,
            last_error = iif(excluded.failing, excluded.last_error, last_error),
            last_error_at = ifnull(excluded.last_error_at, last_error_at);
    END;
CREATE TRIGGER bill_once BEFORE INSERT ON requests
    WHEN EXISTS (
        SELECT 1 FROM requests WHERE at = NEW.at AND purpose = 'compare' AND model = NEW.model AND seconds = NEW.seconds
    )
    BEGIN
        SELECT RAISE(IGNORE);
    END;
