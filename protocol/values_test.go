package protocol

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"
)

// expect checks a value as it prints, or that the error has the text after "!".
func expect(t *testing.T, input, want string, got any, err error) {
	t.Helper()
	if why, bad := strings.CutPrefix(want, "!"); bad && (err == nil || !strings.Contains(err.Error(), why)) ||
		!bad && (err != nil || fmt.Sprint(got) != want) {
		t.Errorf("%q: got %v, %v; want %s", input, got, err, want)
	}
}

func TestAmounts(t *testing.T) {
	for text, want := range map[string]string{
		"0": "0", "10": "10", "0.5": "0.5", ".25": "0.25", "2.": "2", "010": "10", "0.0010": "0.001",
		"4GiB": "4GiB", "4 gib": "4GiB", "1.5GiB": "1536MiB", "1kB": "1000", "1KiB": "1024", "1024TiB": "1024TiB",
		"": "!such as", "-1": "!not negative", "1e3": "!such as", "1,5": "!such as", "4G": "!such as", "1/2": "!such as",
		"0.0001": "!three decimals", "1025TiB": "!at most 1024TiB",
	} {
		got, err := ParseAmount(text)
		expect(t, text, want, got, err)
	}
}

func TestUnits(t *testing.T) {
	for text, want := range map[string]string{
		"0,1": "[0 1]", " a , b ": "[a b]", "8-10,x": "[8 9 10 x]", "GPU-1f": "[GPU-1f]",
		"": "!between commas", "a,,b": "!between commas", "a b": "!between commas",
		"3-1": "!backwards", "0-2,1": "!twice", "0-999999999": "!at most 65536",
	} {
		got, err := ParseUnits(text)
		expect(t, text, want, got, err)
	}
}

func TestOptions(t *testing.T) {
	headers := wire("meta.priority=-3|meta.tenant=t|meta.timeout=30s|meta.delay=1m0s|meta.needs.cpu=0.5|meta.avoid=a=1|meta.avoid=a=2|" +
		"meta.prefer=b=1|meta.reservation=r|meta.after=x|meta.after=y|meta.copies=2|meta.parent=p|" +
		"meta.eb.file=in/a.csv=sha256:SUM|meta.eb.stdin=sha256:SUM|meta.eb.limit.memory=64MiB|meta.eb.limit.cpu=1s|" +
		"meta.eb.kill_grace=2s|meta.eb.keep_output=true|meta.eb.batch=b|meta.eb.index=7|meta.eb.row={}|meta.eb.retries=2|" +
		"meta.eb.backoff=3s|meta.eb.retry_on=75|meta.eb.after_any=z|meta.eb.wait_for_worker=4s|meta.eb.concurrency=a=b=2|" +
		"meta.eb.at=1970-01-01T00:00:09Z|meta.eb.once=true|meta.eb.rebuild=true|meta.eb.callback=app")
	want := Options{
		-3, "t", 30 * time.Second, time.Minute, map[string]Amount{"cpu": 500},
		[]string{"a=1", "a=2"}, []string{"b=1"}, "r", []string{"x", "y"}, 2, "p",
		[]File{{"in/a.csv", sum}}, sum, Limits{Memory: 64 << 20, CPU: time.Second}, 2 * time.Second, true,
		"b", "7", "{}", 2, 3 * time.Second, []string{"75"}, []string{"z"}, 4 * time.Second, Concurrency{"a=b", 2}, time.Unix(9, 0).UTC(), true, true, "app", nil,
	}
	if got := want.Headers(); !reflect.DeepEqual(got, headers) {
		t.Errorf("wrote %q", got)
	}
	got, err := ParseOptions(append(headers, "env=c", "priority=high", "meta.label=1", "meta.label=2"))
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("read %+v, %v", got, err)
	}
}

func TestOptionsWorkUnderTheReservedPrefixToo(t *testing.T) {
	got, err := ParseOptions(wire("meta.eb.priority=3|meta.eb.needs.cpu=1|meta.after=a|meta.eb.after=b"))
	want := Options{Priority: 3, Needs: map[string]Amount{"cpu": One}, After: []string{"a", "b"}}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("read %+v, %v", got, err)
	}
}

func TestZeroOptionsAreSentWhenNamed(t *testing.T) {
	o := Options{Zero: []string{"priority", "timeout", "delay"}}
	if got := o.Headers(); !reflect.DeepEqual(got, wire("meta.priority=0|meta.timeout=0s|meta.delay=0s")) {
		t.Errorf("wrote %q", got)
	}
	if got, err := ParseOptions(o.Headers()); err != nil || !reflect.DeepEqual(got, o) {
		t.Errorf("read %+v, %v", got, err)
	}
}

func TestBadOptionsNameTheirForm(t *testing.T) {
	for headers, want := range map[string]string{
		"meta.priority=high":              `"meta.priority=high": want a whole number`,
		"meta.priority=1|meta.priority=1": "twice",
		"meta.eb.colour=red":              "no such option",
		"meta.delay=1s|meta.eb.delay=1s":  "twice",
		"meta.copies=0":                   "from 1 to 8",
		"meta.timeout=30":                 "such as 30s",
		"meta.delay=-1s":                  "from 0s",
		"meta.tenant=":                    "a tenant's name",
		"meta.after=":                     "a job ID",
		"meta.avoid=gpu":                  "not key=value",
		"meta.needs=cpu":                  "want meta.needs.NAME=AMOUNT",
		"meta.needs.cpu=-1":               "not negative",
	} {
		got, err := ParseOptions(wire(headers))
		expect(t, headers, "!"+want, got, err)
	}
}

func TestEvents(t *testing.T) {
	at := time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)
	for want, event := range map[string]Event{
		`job/a%2Fb/ {"type":"finished","time":"2026-01-02T03:04:05Z","job":"a/b","state":"failed"}`: {
			Type: JobFinished, Time: at, Job: "a/b", State: Failed,
		},
		`worker/changed {"type":"changed","time":"2026-01-02T03:04:05Z","worker":"w","resources":{"cpu":"0.5"}}`: {
			Type: WorkerChanged, Time: at, Worker: "w", Resources: map[string]Amount{"cpu": 500},
		},
	} {
		data, err := json.Marshal(event)
		expect(t, string(event.Type), want, event.Topic()+" "+string(data), err)
		var back Event
		if err := json.Unmarshal(data, &back); err != nil || !reflect.DeepEqual(back, event) {
			t.Errorf("%s came back as %+v, %v", data, back, err)
		}
	}
}

func TestATicketIsForOneMethodOutputAndWorker(t *testing.T) {
	a, b := Transfer{Secret: "a"}, Transfer{Secret: "b"}
	tickets := map[string]bool{a.Ticket("GET", sum): true, a.Ticket("PUT", sum): true, a.Ticket("GET", sum[1:]): true, b.Ticket("GET", sum): true}
	if len(tickets) != 4 || !tickets[a.Ticket("GET", sum)] {
		t.Errorf("got %v", tickets)
	}
}

func TestCurveKeys(t *testing.T) {
	key := strings.Repeat("%nSc0", 8) // each group is the largest that fits 32 bits
	for curve, want := range map[Curve]string{
		{}:                         "plain",
		{key, key}:                 "CURVE to " + key,
		{ServerKey: key}:           "!needs a secret key",
		{SecretKey: key}:           "!needs the broker's public key",
		{key[1:], key}:             "!public key has 39 characters",
		{key, key[:39] + "~"}:      "!secret key is not Z85 at character 40",
		{key, "%nSc1" + key[5:40]}: "!secret key is not Z85 at character 5",
	} {
		expect(t, curve.ServerKey, want, curve, curve.Validate())
	}
}

func TestFilesStayInsideTheWorkingDirectory(t *testing.T) {
	for names, want := range map[string]string{
		"a.csv|tests/1.in": "", "a=b": "",
		"../a": "not a path inside", "/etc/passwd": "not a path inside", ".": "not a path inside", "a//b": "not a path inside",
		"": "not a path inside", "a|a": "overlap", "tests|tests/1.in": "overlap", "tests/1.in|tests": "overlap",
	} {
		var headers []string
		for name := range strings.SplitSeq(names, "|") {
			headers = append(headers, "meta.eb.file="+name+"=SHA256:"+strings.ToUpper(sum))
		}
		if _, err := ParseOptions(headers); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v, want %q", names, err, want)
		}
	}
}

func TestLimits(t *testing.T) {
	for text, want := range map[string]string{
		"memory=64MiB": "[memory=64MiB]", "CPU=1.5s": "[cpu=1.5s]", "processes=8": "[processes=8]", "disk=1GiB": "[disk=1GiB]",
		"memory=0": "!above 0", "cpu=2": "!such as 500ms", "processes=0": "!from 1", "time=1s": "!want memory=SIZE",
	} {
		var l Limits
		err := l.Set(text)
		expect(t, text, want, l.Values(), err)
	}
}

func TestPolicies(t *testing.T) {
	for header, want := range map[string]string{
		"retry_on=Timeout, 075,timeout": "[meta.eb.retry_on=timeout meta.eb.retry_on=75]", "retry_on=0": "!exit codes from 1", "retry_on=": "!want failed",
		"retries=0": "[meta.eb.retries=0]", "retries=-1": "!from 0 to 1000",
		"concurrency=deploy": "!such as deploy=1", "concurrency==1": "!such as deploy=1", "concurrency=a=0": "!above 0",
		"at=2030-06-01T09:00:00+02:00": "[meta.eb.at=2030-06-01T07:00:00Z]", "at=2030-06-01T09:00:00": "!with its zone", "at=9999-01-01T00:00:00Z": "!want a time",
	} {
		o, err := ParseOptions([]string{OptionPrefix + header})
		expect(t, header, want, o.Headers(), err)
	}
}
