"""The conversation database's schema. Each script upgrades it by one version; a released script never changes."""

_INITIAL_SCHEMA = """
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
    CREATE INDEX conversations_by_project ON conversations (project, updated_at);

    CREATE TABLE events (
        conversation TEXT NOT NULL REFERENCES conversations (id) ON DELETE CASCADE,
        position INTEGER NOT NULL,
        body TEXT NOT NULL,
        PRIMARY KEY (conversation, position)
    );

    -- Message text, for search. A row id is (its conversation's number << 32) + its event's position.
    CREATE VIRTUAL TABLE passages USING fts5 (
        text, speaker UNINDEXED, turn UNINDEXED, tokenize = 'unicode61 remove_diacritics 2', prefix = '1 2'
    );
    CREATE TRIGGER forget_passages AFTER DELETE ON conversations BEGIN
        DELETE FROM passages WHERE rowid BETWEEN OLD.number << 32 AND ((OLD.number + 1) << 32) - 1;
    END;

    -- No foreign key: usage rows outlive their conversation.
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
    CREATE INDEX requests_by_time ON requests (at, cost_usd);
    CREATE INDEX requests_by_conversation ON requests (conversation, at, cost_usd);

    -- Running sums, so that the dashboard costs the same however many requests there were.
    -- Each request is added in three scopes: its conversation's id, 'models' and 'projects'.
    CREATE TABLE totals (
        scope TEXT, day TEXT, provider TEXT, model TEXT, project TEXT,
        requests INTEGER, errors INTEGER, priced INTEGER, unpriced INTEGER,
        input_tokens INTEGER, cache_read_tokens INTEGER, cache_write_tokens INTEGER,
        output_tokens INTEGER, reasoning_tokens INTEGER,
        priced_usd REAL, cache_saved_usd REAL,
        timed INTEGER, waiting_s REAL, timed_tokens INTEGER, writing_s REAL,
        PRIMARY KEY (scope, day, provider, model, project)
    ) WITHOUT ROWID;

    CREATE TABLE model_states (
        provider TEXT, model TEXT, used_at REAL, failing INTEGER, last_error TEXT, last_error_at REAL,
        PRIMARY KEY (provider, model)
    ) WITHOUT ROWID;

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

    -- One row for each candidate that finished in a comparison.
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

    -- The finished runs of suites that were interrupted.
    CREATE TABLE suite_runs (
        project TEXT, suite TEXT, key TEXT, body TEXT NOT NULL,
        PRIMARY KEY (project, suite, key)
    ) WITHOUT ROWID;

    -- A candidate's requests are billed as they finish, and inserted again if its turn joins the conversation.
    CREATE TRIGGER bill_once BEFORE INSERT ON requests
    WHEN EXISTS (
        SELECT 1 FROM requests WHERE at = NEW.at AND purpose = 'compare' AND model = NEW.model AND seconds = NEW.seconds
    )
    BEGIN
        SELECT RAISE(IGNORE);
    END;
"""

_ADD_IMPORTS = """
    -- One row for each conversation that was imported from another agent.
    CREATE TABLE imports (
        conversation TEXT PRIMARY KEY REFERENCES conversations (id) ON DELETE CASCADE,
        agent TEXT NOT NULL,
        source_id TEXT NOT NULL,
        file BLOB NOT NULL,
        version TEXT NOT NULL,
        event_count INTEGER NOT NULL  -- later events were added in omd-tui
    );
    CREATE INDEX imports_by_source ON imports (source_id);
"""

_KEEP_SUITE_RESULTS = """
    CREATE TABLE suite_results (
        id INTEGER PRIMARY KEY AUTOINCREMENT,  -- never reused, since another window may still show a deleted result
        project TEXT NOT NULL,
        task_file TEXT NOT NULL,
        plan TEXT NOT NULL,
        updated_at REAL NOT NULL,  -- 0 is unknown
        is_complete INTEGER NOT NULL DEFAULT 0
    );
    CREATE TABLE suite_result_runs (
        result INTEGER NOT NULL REFERENCES suite_results (id) ON DELETE CASCADE,
        key TEXT NOT NULL,
        body TEXT NOT NULL,
        details BLOB,  -- the last column, so that reading the others does not read it
        PRIMARY KEY (result, key)
    );

    -- An interrupted suite had no stored plan, so its plan is derived from its finished runs.
    INSERT INTO suite_results (project, task_file, plan, updated_at)
    SELECT project, suite, json_object(
        'task_names', json_group_array(DISTINCT json_extract(body, '$.task')),
        'specs', json_group_array(DISTINCT json_extract(body, '$.spec')),
        'canonical_specs', json_group_array(DISTINCT json_extract(body, '$.spec')),
        'repeats', max(json_extract(body, '$.repeat'))
    ), 0
    FROM suite_runs GROUP BY project, suite;
    INSERT INTO suite_result_runs (result, key, body)
    SELECT id, key, body FROM suite_runs JOIN suite_results USING (project) WHERE task_file = suite;
    DROP TABLE suite_runs
"""

MIGRATIONS = (_INITIAL_SCHEMA, _ADD_IMPORTS, _KEEP_SUITE_RESULTS)
