-- A stand-in for the pg_durable extension, with the few functions that dbassay calls. It is not
-- durable and has no worker: an instance runs when its status is first asked for.
CREATE SCHEMA df;
CREATE TABLE df.instances (id text PRIMARY KEY, label text, status text, graph jsonb);
CREATE TABLE df.nodes (id text, instance_id text, node_type text, status text, result jsonb, error text);
-- What a test wants to go wrong: 'cancel', 'twice', 'late' or 'output'.
CREATE TABLE df.mischief (what text);
GRANT USAGE ON SCHEMA df TO PUBLIC;
GRANT SELECT ON df.instances, df.nodes TO PUBLIC;

CREATE FUNCTION df.does(text) RETURNS bool RETURN EXISTS (SELECT FROM df.mischief WHERE what = $1);
CREATE FUNCTION df.sql(text) RETURNS text RETURN json_build_object('sql', $1);
CREATE FUNCTION df.sleep(int) RETURNS text RETURN '{}';
CREATE FUNCTION df.http(text, text, text, jsonb, int) RETURNS text RETURN json_build_object('url', $1, 'body', $3);
CREATE FUNCTION df.http_multipart(text, text, jsonb, jsonb, int) RETURNS text
RETURN json_build_object('url', $1, 'body', $3 -> 0 ->> 'data_b64');

CREATE FUNCTION df.start(text, text) RETURNS text LANGUAGE sql SECURITY DEFINER AS $$
    INSERT INTO df.instances VALUES (left(gen_random_uuid()::text, 8), $2, 'running', $1::jsonb) RETURNING id
$$;

CREATE FUNCTION df.post(url text, body text) RETURNS jsonb LANGUAGE plpgsql AS $$
BEGIN
    CREATE TEMPORARY TABLE answer (body text);
    EXECUTE format('COPY answer FROM PROGRAM %L', format($sh$
        exec 3<>/dev/tcp/127.0.0.1/%s
        printf 'POST / HTTP/1.1\r\ncontent-length: %s\r\n\r\n%s' >&3
        while read -r name value <&3 && [ -n "$value" ]; do length=${value%%?}; done
        head -c "$length" <&3; echo
    $sh$, substring(url FROM ':(\d+)/'), length(body), body));
    body := (SELECT answer.body FROM answer);
    DROP TABLE answer;
    RETURN jsonb_build_object('status', 200, 'body', body);
END
$$;

-- It is asked between repetitions, which is when a workflow that was given up may still call.
CREATE FUNCTION df.version() RETURNS text LANGUAGE sql SECURITY DEFINER AS $$
    SELECT df.post(graph ->> 'url', '') FROM df.instances WHERE graph ? 'url' AND df.does('late') LIMIT 1;
    SELECT 'fixture'
$$;

CREATE FUNCTION df.status(instance text) RETURNS text LANGUAGE plpgsql SECURITY DEFINER AS $$
DECLARE
    todo jsonb := (SELECT graph FROM df.instances WHERE id = instance AND status = 'running');
    ended text := 'completed';
    result jsonb;
BEGIN
    IF todo <> '{}' THEN
        BEGIN
            IF todo ? 'sql' THEN
                EXECUTE format('SELECT jsonb_build_object(''rows'', jsonb_agg(t)) FROM (%s) t', todo ->> 'sql') INTO result;
            ELSE
                result := df.post(todo ->> 'url', todo ->> 'body');
                PERFORM df.post(todo ->> 'url', '') WHERE df.does('twice');
            END IF;
        EXCEPTION WHEN OTHERS THEN
            ended := 'failed';
            result := to_jsonb(SQLERRM);
        END;
        INSERT INTO df.nodes VALUES ('root', instance, 'SQL', ended, CASE WHEN df.does('output') THEN '{}' ELSE result END);
        UPDATE df.instances SET status = ended WHERE id = instance;
    END IF;
    RETURN (SELECT status FROM df.instances WHERE id = instance);
END
$$;

CREATE FUNCTION df.result(text) RETURNS text RETURN (SELECT result::text FROM df.nodes WHERE instance_id = $1);

CREATE FUNCTION df.cancel(text, text) RETURNS text LANGUAGE sql SECURITY DEFINER AS $$
    UPDATE df.instances SET status = 'cancelled' WHERE id = $1 AND NOT df.does('cancel');
    SELECT CASE WHEN df.does('cancel') THEN 'Failed to cancel: no worker' ELSE 'cancelled' END
$$;
