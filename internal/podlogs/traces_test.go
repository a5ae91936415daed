package podlogs

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const served = `10.0.0.7 - - [04/Mar/2026:10:11:12 +0000] "GET /cart HTTP/1.1" 200 12 "-" "curl/8.5.0"`

func unchanged(text string) string { return text }

func countWith(filter Filter, logs ...string) Counts {
	c := newCounter(filter, unchanged)
	for _, log := range logs {
		for line := range strings.Lines(log) {
			c.read(line, Position{})
		}
	}
	c.flush()
	return c.Counts
}

func count(logs ...string) Counts {
	return countWith(Filter{ProbePaths: "/healthz|/metrics"}, logs...)
}

// occurrence gives a log its own ids and times: § stands for a number, and ¤ for a hex id. ´ is a backtick.
func occurrence(log string, n int) string {
	id := fmt.Sprintf("%016x", uint64(n+1)*0x9e3779b97f4a7c15)
	return strings.NewReplacer("§", fmt.Sprint(10+n%50), "¤", id, "´", "`").Replace(log)
}

const (
	goFrames = `goroutine § [running]:
net/http.(*conn).serve.func1()
	/usr/local/go/src/net/http/server.go:1947 +0xbe
panic({0x6b1f40?, 0x7a5c30?})
	/usr/local/go/src/runtime/panic.go:787 +0x132
main.cart({0x7a9e58, 0xc0001a2000}, 0xc0001b4000)
	/src/main.go:21 +0x25
created by net/http.(*Server).Serve in goroutine 1
	/usr/local/go/src/net/http/server.go:3454 +0x485`
	goPanic   = "2026/03/04 10:11:§ http: panic serving 10.0.0.§:510§: no cart §\n" + goFrames
	ginFrames = "/src/main.go:21 (0x7a1b2c)\n\tcart: panic(err)\n/go/pkg/mod/github.com/gin-gonic/gin@v1.10.0/context.go:185 (0x79f00a)\n" +
		"\t(*Context).Next: c.handlers[c.index](c)\n\x1b[0m"
	pythonFrames = `Traceback (most recent call last):
  File "/app/shop.py", line 12, in cart
    return carts[number]
           ~~~~~^^^^^^^^
`
	pythonGroup = `  + Exception Group Traceback (most recent call last):
  |   File "/app/shop.py", line 30, in gather
  |     async with asyncio.TaskGroup() as group:
  | ExceptionGroup: unhandled errors in a TaskGroup (1 sub-exception)
  +-+---------------- 1 ----------------
    | Traceback (most recent call last):
    |   File "/app/shop.py", line 12, in cart
    |     raise ValueError("no cart")
    | ValueError: no cart §
    +------------------------------------`
	nodeFrames = `
    at /app/server.js:14:22
    at Layer.handleRequest (/app/node_modules/router/lib/layer.js:152:17)
    at process.processTicksAndRejections (node:internal/process/task_queues:95:5)`
	javaFrames = `
	at com.shop.Cart.total(Cart.java:31) ~[classes/:na]
	at java.base/java.lang.Thread.run(Thread.java:1583) ~[na:na]`
	springError = "2026-03-04T10:11:§.120Z ERROR 1 --- [nio-8080-exec-§] o.a.c.c.C.[.[.[/].[dispatcherServlet] : Servlet.service() failed\n\n"
)

var traces = []struct{ name, log, headline string }{
	{"net/http", goPanic, "http: panic serving <*>: no cart <*>"},
	{"http2", "2026/03/04 10:11:§ http2: panic serving 10.0.0.§:5100: no cart\n" + goFrames, "panic serving <*>: no cart"},
	{"a plain panic", "panic: no cart §\n\tpanic: again\n[signal SIGSEGV: segmentation violation]\n\n" + goFrames + "\nexit status 2",
		"panic: no cart"},
	{"a panic of several lines", "2026/03/04 10:11:§ http: panic serving 10.0.0.1:5100: no cart\nno user\n" + goFrames, "no cart"},
	{"every goroutine", "fatal error: concurrent map writes\n\n" + goFrames + "\n\ngoroutine 1 [IO wait]:\nmain.main()\n\t/src/main.go:9",
		"map writes"},
	{"a stack printed alone", goFrames, "a stack trace"},
	{"Gin", "\n\n\x1b[31m2026/03/04 10:11:§ [Recovery] 2026/03/04 - 10:11:§ panic recovered:\nno cart §\n" + ginFrames,
		"recovered: no cart"},
	{"Gin in debug mode", "2026/03/04 10:11:§ [Recovery] 2026/03/04 - 10:11:§ panic recovered:\nGET /cart HTTP/1.1\r\nHost: shop\r\n" +
		"Accept: */*\r\n\r\n\nno cart §\n" + ginFrames, "recovered: no cart"},
	{"Echo", `{"time":"2026-03-04T10:11:§Z","level":"-","prefix":"echo","message":"[PANIC RECOVER] no cart § goroutine § [running]:\n` +
		`main.cart()\n\t/src/main.go:21 +0x25\n"}`, "no cart"},
	{"chi", "\n\x1b[36;1m panic: \x1b[0m\x1b[34;1mno cart §\x1b[0m\n \n -> main.cart\n ->   /src/main.go:21\n\n" +
		"    net/http.HandlerFunc.ServeHTTP\n      /usr/local/go/src/net/http/server.go:2294\n    \n", "panic: no cart"},
	{"zap's console", "2026-03-04T10:11:§.120Z\tERROR\tsrc/main.go:21\tno cart\nmain.cart\n\t/src/main.go:21\nnet/http.(*conn).serve\n" +
		"\t/usr/local/go/src/net/http/server.go:2102", "no cart"},
	{"Python", pythonFrames + "KeyError: §", "KeyError: <*>"},
	{"Python, an exception in lower case", pythonFrames + "socket.gaierror: [Errno -2] Name or service not known", "socket.gaierror"},
	{"Python, chained", pythonFrames + "KeyError: §\n\nDuring handling of the above exception, another exception occurred:\n\n" +
		pythonFrames + "shop.NoCart: no cart", "shop.NoCart: no cart"},
	{"Python, chained after a long message", pythonFrames + "psycopg2.errors.UndefinedTable: no table\nLINE 1: SELECT 1\n        ^\n\n\n" +
		"The above exception was the direct cause of the following exception:\n\n" + pythonFrames +
		"sqlalchemy.exc.ProgrammingError: no table\n[SQL: SELECT 1]", "ProgrammingError: no table"},
	{"Python, a group", pythonGroup, "ValueError: no cart"},
	{"Flask", "[2026-03-04 10:11:§,120] ERROR in app: Exception on /cart/§ [GET]\n" + pythonFrames + "KeyError: §", "KeyError"},
	{"Uvicorn", "ERROR:    Exception in ASGI application\n" + pythonGroup +
		"\n\nDuring handling of the above exception, another exception occurred:\n\n" + pythonFrames + "KeyError: §", "KeyError"},
	{"Django", "Internal Server Error: /cart/§\n" + pythonFrames + "KeyError: §", "KeyError"},
	{"Python at a fatal level", "[2026-03-04 10:11:§] [CRITICAL] no cart\n" + pythonFrames + "KeyError: §", "KeyError"},
	{"Gunicorn's timeout", "[2026-03-04 10:11:§ +0000] [1] [CRITICAL] WORKER TIMEOUT (pid:§)", "WORKER TIMEOUT"},
	{"Express", "TypeError: Cannot read properties of undefined (reading 'total')" + nodeFrames, "of undefined (reading 'total')"},
	{"Node, with properties", "Error: connect ECONNREFUSED 10.0.0.§:5432" + nodeFrames + " {\n  errno: -111,\n  [cause]: Error: closed\n" +
		"      at /app/db.js:3:9 {\n    code: 'ERR'\n  }\n}", "Error: connect ECONNREFUSED"},
	{"Node's crash", "/app/server.js:14\n  throw failure;\n  ^\n\nRangeError: no cart §" + nodeFrames + "\n\nNode.js v22.1.0",
		"RangeError: no cart"},
	{"Spring", springError + "java.lang.IllegalStateException: no cart §" + javaFrames +
		"\nCaused by: java.io.IOException: closed\nby the peer" +
		javaFrames + "\n\t... 48 common frames omitted\n", "IllegalStateException: no cart"},
	{"Spring, a message with a level", springError + "org.postgresql.util.PSQLException: ERROR: no table\n  Position: 15" + javaFrames,
		"no table"},
	{"Java, no message", "java.lang.NullPointerException" + javaFrames, "NullPointerException"},
	{"Log4j at a fatal level", "10:11:§.120 [main] FATAL com.shop.Main - giving up\njava.io.IOException: closed" + javaFrames,
		"IOException"},
	{"ASP.NET Core", `fail: Microsoft.AspNetCore.Server.Kestrel[13]
      Connection id "¤", Request id "¤:000000§": An unhandled exception was thrown by the application.
      System.InvalidOperationException: no cart §
         at Shop.Cart.Total() in /src/Cart.cs:line 31
         --- End of stack trace from previous location ---
         at Microsoft.AspNetCore.Routing.EndpointMiddleware.Invoke(HttpContext httpContext)`, "InvalidOperationException: no cart"},
	{".NET's crash", "Unhandled exception. System.IO.IOException: closed\n   at Program.Main() in /src/Program.cs:line 4",
		"IOException: closed"},
	{"Ruby", "/app/shop.rb:3:in ´total': no cart § (RuntimeError)\n\tfrom /app/shop.rb:7:in ´<main>'", "no cart <*> (RuntimeError)"},
	{"Sinatra", "2026-03-04 10:11:§ - KeyError - no cart §:\n\t/app/shop.rb:3:in 'Hash#fetch'\n\t/app/shop.rb:7:in 'block in <main>'",
		"no cart"},
	{"Rails", "[¤]   \n[¤] NoMethodError (undefined method 'total' for nil):\n[¤]   \n[¤] app/models/cart.rb:3:in 'sum'\n" +
		"[¤] app/controllers/carts_controller.rb:7:in 'show'", "NoMethodError"},
	{"Rust", "thread 'tokio-runtime-worker' (§) panicked at src/main.rs:21:9:\nno cart §\n" +
		"note: run with ´RUST_BACKTRACE=1´ environment variable to display a backtrace", "no cart"},
	{"Rust, with a backtrace", "thread 'main' panicked at src/main.rs:21:9:\nno cart §\nstack backtrace:\n   0: shop::cart\n" +
		"             at ./src/main.rs:21:9\n   1: shop::main\n             at ./src/main.rs:5:5\nnote: Some details are omitted",
		"no cart"},
	{"PHP", "PHP Fatal error:  Uncaught RuntimeException: no cart § in /app/cart.php:3\nStack trace:\n#0 /app/index.php(7): total()\n" +
		"#1 [internal function]: run()\n#2 /app/index.php(9): array_map()\n#3 {main}\n  thrown in /app/cart.php on line 3",
		"RuntimeException: no cart"},
	{"slog", `{"time":"2026-03-04T10:11:§Z","level":"ERROR","msg":"recovered","panic":"no cart §","stack":"goroutine § [running]:\n` +
		`main.cart()\n\t/src/main.go:21 +0x25\n"}`, "recovered: no cart"},
	{"zap", `{"level":"error","ts":17726190§.1,"msg":"no cart","error":"closed","stacktrace":"main.cart\n\t/src/main.go:21"}`,
		"no cart: closed"},
	{"pino", `{"level":50,"time":17726190§,"err":{"type":"Error","message":"no cart §","stack":"Error: no cart §\n    at /app/a.js:1:2"}}`,
		"no cart"},
	{"logstash, cut short", `{"@timestamp":"2026-03-04T10:11:§Z","message":"failed","level":"ERROR",` +
		`"stack_trace":"java.io.IOException: closed` +
		`\n\tat com.shop.Cart.total(Cart.java:31)\n\tat com.sh\`, "failed: java.io.IOException: closed"},
	{"Serilog", `{"@t":"2026-03-04T10:11:§Z","@mt":"No cart {Id}","@l":"Error","@x":"System.Exception: closed\n   at Shop.Cart.Total()"}`,
		"closed"},
	{"ECS", `{"log.level":"ERROR","message":"failed","error":{"message":"closed","stack_trace":"a.B: closed\n\tat a.C.d(C.java:§)"}}`,
		"failed: closed"},
	{"Python in JSON", fmt.Sprintf(`{"levelname":"ERROR","message":"failed","exc_info":%q}`, pythonGroup), "failed: ValueError: no cart"},
	{"a stack in the error's field", `{"level":"error","message":"failed","error":"Error: no cart §\n    at /app/a.js:1:2"}`,
		"Error: no cart"},
	{"logfmt", `time=2026-03-04T10:11:§Z level=ERROR msg="no cart" id=¤ stack="goroutine § [running]:\nmain.cart()\n\t/src/main.go:21"`,
		"no cart"},
}

func TestEachTraceCountsOnceUnderItsHeadline(t *testing.T) {
	for _, trace := range traces {
		t.Run(trace.name, func(t *testing.T) {
			first, second, third := occurrence(trace.log, 1), occurrence(trace.log, 2), occurrence(trace.log, 3)
			for _, log := range []struct {
				name             string
				parts            []string
				traces, requests int64
			}{
				{"alone", []string{first}, 1, 0},
				{"back to back", []string{first, second, third}, 3, 0},
				{"between access lines", []string{served, first, served, second, served}, 2, 3},
			} {
				printed := count(log.parts...)
				require.Len(t, printed.Kinds, 1, log.name)
				assert.True(t, printed.Kinds[0].Trace, log.name)
				assert.Contains(t, printed.Kinds[0].Text, trace.headline, log.name)
				assert.Equal(t, log.traces, printed.Kinds[0].Count, log.name)
				assert.Equal(t, log.requests, printed.Requests.Requests, log.name)
			}
		})
	}
}

func TestAnAccessLineWithinATraceDoesNotSplitIt(t *testing.T) {
	for _, trace := range traces {
		lines := strings.Split(occurrence(trace.log, 1), "\n")
		want := count(strings.Join(lines, "\n"), served)
		for i := range lines {
			assert.Equal(t, want, count(strings.Join(lines[:i], "\n")+"\n"+served, strings.Join(lines[i:], "\n")), "%s, line %d", trace.name, i)
		}
	}
}

func TestTheLinesAroundATraceDoNotChangeItsKind(t *testing.T) {
	for _, trace := range traces {
		log := occurrence(trace.log, 1)
		before := "retrying after TimeoutError\n" + strings.Repeat(served+"\n", 10)
		assert.Equal(t, count(log).Kinds, count(before, log, "Saved: cart 7", "  with 3 items").Kinds, trace.name)
	}
}

func TestErrorLinesAreKindsButNoTraces(t *testing.T) {
	for line, want := range map[string]string{
		"2026/03/04 10:11:§ ERROR no cart id=¤":                                    "ERROR no cart id=<*>",
		"ERROR:root:no cart §":                                                     "ERROR:root:no cart <*>",
		"2026/03/04 10:11:§ [error] 7#7: *§ connect() failed":                      "connect() failed",
		"E0304 10:11:§.120000       1 cart.go:21] no cart":                         "no cart",
		"fail: Shop.Cart[0]\n      no cart §":                                      "no cart",
		"ERROR export failed status=§ dir=/tmp":                                    "export failed",
		`{"time":"2026-03-04T10:11:§Z","level":"ERROR","msg":"no cart","err":"¤"}`: "no cart: <*>",
		`{"level":50,"msg":"no cart §"}`:                                           "no cart <*>",
		`{ "severity": "ERROR", "message": "no cart §" }`:                          "no cart <*>",
		`{"@t":"2026-03-04T10:11:§Z","@mt":"No cart {Id}","@l":"Error","Id":§}`:    "No cart {Id}",
		`ts=2026-03-04T10:11:§Z level=error msg="no \"big\" cart" err="closed §"`:  "no <*> cart: closed <*>",
	} {
		kinds := count(occurrence(line, 1), served, occurrence(line, 2)).Kinds
		require.Len(t, kinds, 1, line)
		assert.Contains(t, kinds[0].Text, want)
		assert.Equal(t, int64(2), kinds[0].Count, line)
		assert.False(t, kinds[0].Trace, line)
	}
}

func TestOrdinaryLinesAreNothing(t *testing.T) {
	for _, line := range []string{
		"listening on :8080", "INFO 0 errors in 12 jobs", "WARN retrying after TimeoutError", "  at most 3 tries", "don't panic: all is well",
		"info: Microsoft.Hosting.Lifetime[14]\n      Now listening on: http://[::]:8080", "[GIN-debug] GET    /cart --> main.cart (3 handlers)",
		`{"level":"info","msg":"ERROR is only a word here"}`, `{"level":30,"msg":"[{\"id\":1}]"}`, `{"status":"ok","path":"/data"}`,
		`level=info msg="saved" errors=0`, "GET /cart took 250 ms", "see /help?level=fatal", `{"`, `level="`, "=", "\xff\xfe",
	} {
		assert.Zero(t, count(line), line)
	}
}

func TestAnIgnoredEntryDoesNotCount(t *testing.T) {
	kinds := countWith(Filter{Ignore: []string{`no cart \d+`}}, occurrence(goPanic, 1), "ERROR no cart 7", "ERROR no user").Kinds
	require.Len(t, kinds, 1)
	assert.Equal(t, "ERROR no user", kinds[0].Text)
}

// inLetters spells a number as a word that no mask hides.
func inLetters(n int) string {
	return strings.Map(func(digit rune) rune { return digit - '0' + 'k' }, fmt.Sprint(n))
}

func TestKindsAreBoundedAndATraceKeepsItsNameAmongManyErrors(t *testing.T) {
	var logs []string
	for i := range 500 {
		logs = append(logs, "ERROR no "+inLetters(i))
	}
	kinds := count(append(logs, occurrence(goPanic, 1))...).Kinds
	require.Len(t, kinds, maxKinds+2)
	assert.Equal(t, int64(500-maxKinds), kinds[maxKinds].Count)
	assert.Contains(t, kinds[maxKinds+1].Text, "panic serving")
}

func BenchmarkCountingOneMebibyte(b *testing.B) {
	lines := func(log string) func(int) string { return func(n int) string { return occurrence(log, n) } }
	for name, next := range map[string]func(n int) string{
		"ordinary lines":        lines("2026-03-04T10:11:§Z INFO saved cart ¤ for the next visit"),
		"JSON lines":            lines(`{"time":"2026-03-04T10:11:§Z","level":"INFO","msg":"saved cart","id":"¤"}`),
		"access lines":          lines(served),
		"failed requests":       lines(strings.Replace(served, `/cart HTTP/1.1" 200`, `/cart/¤ HTTP/1.1" 500`, 1)),
		"errors with hex ids":   lines("2026-03-04T10:11:§Z ERROR could not save cart ¤: connection refused"),
		"errors that all vary":  func(n int) string { return "2026-03-04T10:11:12Z ERROR could not save the cart of " + inLetters(n) },
		"errors with addresses": func(n int) string { return "2026-03-04T10:11:12Z ERROR no cart for " + inLetters(n) + "@example.com" },
		"traces of every stack": func(n int) string { return occurrence(traces[n%len(traces)].log, n) },
	} {
		var log strings.Builder
		for n := 0; log.Len() < 1<<20; n++ {
			log.WriteString(next(n) + "\n")
		}
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				count(log.String())
			}
		})
	}
}
