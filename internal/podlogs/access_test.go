package podlogs

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/serin-rollouts/serin/internal/judge"
	"github.com/serin-rollouts/serin/spec"
)

var accessLines = map[string]string{
	"nginx":    `10.0.0.7 - ann [04/Mar/2026:10:11:12 +0000] "GET $path HTTP/1.1" $status 157 "https://shop.example/" "$agent" "-"`,
	"Apache":   `10.0.0.7 - - [04/Mar/2026:10:11:12 +0000] "POST $path HTTP/1.0" $status -`,
	"Gunicorn": `10.0.0.7 - - [04/Mar/2026:10:11:12 +0000] "GET $path HTTP/1.1" $status 2 "-" "$agent"`,
	"Uvicorn":  `INFO:     10.0.0.7:51234 - "GET $path HTTP/1.1" $status OK`,
	"Werkzeug": "10.0.0.7 - - [04/Mar/2026 10:11:12] \"\x1b[35m\x1b[1mGET $path HTTP/1.1\x1b[0m\" $status -",
	"Django":   `[04/Mar/2026 10:11:12] "GET $path HTTP/1.1" $status 145`,
	"Envoy":    `[2026-03-04T10:11:12.120Z] "GET $path HTTP/2" $status - 0 12 3 2 "10.0.0.7" "$agent" "7f3a" "shop" "10.0.0.9:8080"`,
	"Gin":      "[GIN] 2026/03/04 - 10:11:12 |\x1b[97;42m $status \x1b[0m|      41.2µs |    10.0.0.7 |\x1b[97;44m GET     \x1b[0m \"$path\"",
	"chi":      `2026/03/04 10:11:12 [shop/Ab3dE-000001] "GET http://shop:8080$path HTTP/1.1" from 10.0.0.7:51234 - $status 12B in 41µs`,
	"morgan":   "\x1b[0mGET $path \x1b[32m$status\x1b[0m 2.114 ms - 12\x1b[0m",
	"ASP.NET": "info: Microsoft.AspNetCore.Hosting.Diagnostics[2]\n" +
		"      Request finished HTTP/1.1 GET http://shop:8080$path - $status - text/plain 2.1ms",
	"ASP.NET 6": "      Request finished HTTP/1.1 POST http://shop$path application/json 120 - $status 0 - 2.1ms",
	"Serilog":   `[10:11:12 INF] HTTP GET $path responded $status in 2.1 ms`,
	"pino-http": `{"level":30,"req":{"method":"GET","url":"$path","headers":{"user-agent":"$agent"}},"res":{"statusCode":$status},` +
		`"msg":"request completed"}`,
	"Caddy": `{"level":"error","logger":"http.log.access","msg":"handled request","request":{"uri":"$path",` +
		`"headers":{"User-Agent":["$agent"]}},"status":$status}`,
	"Traefik":    `{"DownstreamStatus":$status,"RequestPath":"$path","level":"info","msg":"","request_User-Agent":"$agent"}`,
	"nginx JSON": `{"request":"GET $path HTTP/1.1","status":"$status","http_user_agent":"$agent"}`,
	"in JSON":    `{"level":"INFO","message":"10.0.0.7:51234 - \"GET $path HTTP/1.1\" $status"}`,
	"logfmt":     `time=2026-03-04T10:11:12Z level=INFO msg=request method=GET path="$path" status=$status user_agent="$agent"`,
	"lograge":    `I, [2026-03-04T10:11:12 #1]  INFO -- : method=GET path=$path format=html status=$status duration=2.1`,
}

func accessLine(format, path string, status int, agent string) string {
	return strings.NewReplacer("$path", path, "$status", fmt.Sprint(status), "$agent", agent).Replace(format)
}

func TestAccessLinesCountAsRequests(t *testing.T) {
	for name, format := range accessLines {
		var lines []string
		for _, status := range []int{200, 302, 404, 499, 503, 503} {
			lines = append(lines, accessLine(format, "/cart/17?level=fatal", status, "Mozilla/5.0 (X11; Linux)"))
		}
		assert.Equal(t, Counts{
			Requests: judge.Tally{Requests: 6, Bad: 3}, ClientErrors: 1, AccessLines: 6,
			Failures: []spec.FailedRequests{
				{Status: "404", Route: "/cart/<*>", Count: 1}, {Status: "499", Route: "/cart/<*>", Count: 1},
				{Status: "503", Route: "/cart/<*>", Count: 2},
			},
		}, count(lines...), name)
	}
}

func TestARequestWithNoAnswerIsAnError(t *testing.T) {
	for _, line := range []string{
		accessLine(accessLines["Envoy"], "/cart", 0, "curl"),
		`{"path":"/cart","response_code":0,"response_flags":"DC"}`,
		`{"level":30,"req":{"url":"/cart"},"res":{"statusCode":null},"msg":"request aborted"}`,
	} {
		assert.Equal(t, judge.Tally{Requests: 1, Bad: 1}, count(line).Requests, line)
	}
}

func TestProbesScrapesAndSerinsOwnCallsAreNoRequests(t *testing.T) {
	for name, format := range accessLines {
		assert.Equal(t, Counts{AccessLines: 1}, count(accessLine(format, "/healthz?full=1", 503, "curl")), name)
		if !strings.Contains(format, "$agent") {
			continue
		}
		for _, agent := range []string{"kube-probe/1.33", "Prometheus/3.1.0", "serin", "ELB-HealthChecker/2.0"} {
			want := Counts{AccessLines: 1, NamesKubelet: agent == "kube-probe/1.33"}
			assert.Equal(t, want, count(accessLine(format, "/", 200, agent)), "%s from %s", name, agent)
		}
	}
}

func TestCallsToOthersAreNoRequests(t *testing.T) {
	for _, line := range []string{
		`INFO:httpx:HTTP Request: GET http://stock/items "HTTP/1.1 503 Service Unavailable"`,
		`DEBUG:urllib3.connectionpool:http://stock:80 "GET /items HTTP/1.1" 503 12`,
		"calling stock: GET /items 503", "GET https://stock.example/items 503",
		`[2026-03-04T10:11:12.120Z] "GET /items HTTP/1.1" 503 - via_upstream - "-" 0 12 3 2 "-" "curl" "stock" outbound|80||stock`,
		`2026/03/04 10:11:12 [error] 7#7: *1 timed out, request: "GET /cart HTTP/1.1", upstream: "http://10.0.0.9/cart"`,
		`{"level":"info","msg":"done","url":"http://stock/items","status":503}`,
		`{"level":"info","msg":"upstream answered","path":"/items","status":503}`,
		`{"@mt":"End processing","StatusCode":503,"SourceContext":"System.Net.Http.HttpClient.Stock","RequestPath":"/cart"}`,
		`{"level":"error","logger":"http.log.error","msg":"connection refused","request":{"uri":"/cart"},"status":502}`,
		`level=info msg="outgoing request" path=/items status=503`,
	} {
		assert.Zero(t, count(line).AccessLines, line)
	}
}

func TestFailuresAreBoundedAndAKnownRouteKeepsCounting(t *testing.T) {
	var lines []string
	for i := range 500 {
		lines = append(lines, "GET /cart 500", "GET /"+inLetters(i)+" 404")
	}
	failures := count(lines...).Failures
	require.Len(t, failures, maxFailures+1)
	assert.Equal(t, spec.FailedRequests{Status: "500", Route: "/cart", Count: 500}, failures[0])
}
