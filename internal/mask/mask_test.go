package mask

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestSecretsHidesTokensAndAddresses(t *testing.T) {
	for line, want := range map[string]string{
		"no user ann.lee+shop@example.co.uk here":          "no user <*> here",
		"no user zoë@bücher.example here":                  "no user <*> here",
		"no user ann%40example.com here":                   "no user <*> here",
		"dial postgres://app:hun@ter@db/shop":              "dial postgres://<*>db/shop",
		"Authorization: Bearer opensesame":                 "Authorization: <*> <*>",
		"Authorization: Token opensesame":                  "Authorization: <*> <*>",
		"bad sk_live_abcdefgh given":                       "bad <*> given",
		"bad eyJhbGciOiJub25lIn0.eyJhIjoxfQ.abc given":     "bad <*> given",
		"DB_PASSWORD=hunter and more":                      "DB_PASSWORD=<*> and more",
		`{password: "open sesame", tries: 3}`:              `{password: <*>, tries: 3}`,
		`{:api_key => "open sesame"}`:                      `{:api_key => <*>}`,
		"the password is hunter":                           "the password is <*>",
		"invalid token opensesame":                         "invalid token <*>",
		"GET /login?code=abc&next=x failed":                "GET /login?<*> failed",
		"from 203.0.113.9 and 2001:db8:0:1::9":             "from <*> and <*>",
		"order 3f2b8c1e-9a4d-4e6f-8b7a-0c1d2e3f4a5b, next": "order <*>, next",
		"order deadbeefcafe of 4111111111111111":           "order <*> of <*>",
		"signed aB3/Xk9fjQ2mZp7LwR5/Qz+T= today":           "signed <*>/<*>/<*>= today",
		`no customer "Ann Lee" or 'Bo Ek'`:                 "no customer <*> or <*>",
	} {
		assert.Equal(t, want, Secrets(line))
	}
}

func TestSecretsLeavesACrashReadable(t *testing.T) {
	for _, line := range []string{
		`File "/usr/local/lib/python3.12/site-packages/flask/app.py", line 1473, in full_dispatch_request`,
		"ModuleNotFoundError: No module named 'flask_cors'",
		"AttributeError: object has no attribute 'total'",
		"KeyError: 'DATABASE_URL'",
		"TypeError: Cannot read properties of undefined (reading 'total')",
		"Error: Cannot find module 'express'",
		"at Layer.handleRequest (/app/node_modules/router/lib/layer.js:152:17)",
		"Error [ERR_HTTP_HEADERS_SENT]: can't set headers after they're sent",
		"java.lang.ArrayIndexOutOfBoundsException: Index 5 out of bounds for length 3",
		"at org.springframework.web.servlet.DispatcherServlet.doDispatch(DispatcherServlet.java:1089)",
		"javax.net.ssl.SSLHandshakeException, System.Net.Http.HttpRequestException, UnsatisfiedDependencyException",
		"app.rb:7:in `<main>': undefined method `total' for nil (NoMethodError)",
		"called `Option::unwrap()` on a `None` value",
		"panic: runtime error: invalid memory address or nil pointer dereference",
		"/src/cart/total.go:42 +0x1d",
		"2026-03-04T10:11:12Z password authentication failed, and the token is expired",
		"+---------------- 1 ----------------",
		"Überprüfungsfehler: データベースに接続できません",
	} {
		assert.Equal(t, line, Secrets(line))
	}
}

func TestKindIsTheSameForTheLinesOfOneStatement(t *testing.T) {
	for _, lines := range [][2]string{
		{"order 17 failed after 1.5s", "order 90210733 failed after 300ms"},
		{"trace 9f3a11c0 lost", "trace abcdefab lost"},
		{`no user "ann" in shop=north`, `no user "bo ek" in shop=south`},
		{"[Tue Mar 03 09:01:02 2026] disk full", "[Fri May 15 23:11:12 2026] disk full"},
		{"no mail for ann@example.com from 10.0.0.1:80", "no mail for bo@example.org from 10.20.30.40:51234"},
	} {
		assert.Equal(t, Kind(lines[0]), Kind(lines[1]))
	}
	assert.Equal(t, "order <*> failed after <*>", Kind("order 17 failed  after 1.5s"))
}

func TestPathHidesIdsAndKeepsRoutes(t *testing.T) {
	for path, want := range map[string]string{
		"/":                             "/",
		"/api/v2/oauth2/token?code=abc": "/api/v2/oauth2/token",
		"/users/{id}/orders/:order":     "/users/{id}/orders/:order",
		"/shop.v1.Cart/AddItem":         "/shop.v1.Cart/AddItem",
		"/users/42/orders/":             "/users/<*>/orders/",
		"/users/ann@example.com/cart":   "/users/<*>/cart",
		"/reset/x7Kp2q":                 "/reset/<*>",
		"/cart;jsessionid=abcdef":       "/<*>",
	} {
		assert.Equal(t, want, Path(path))
		assert.Equal(t, want, Path(want), "the evidence masks a route again")
	}
}

func TestSecretsHidesNumbersThatAreWrittenInGroups(t *testing.T) {
	for line, want := range map[string]string{
		"card 4111 1111 1111 1111 declined":       "card <*> declined",
		"call (415) 555-0134 or 078-05-1120":      "call <*> or <*>",
		"mysql -u root -phunter shop":             "mysql -u root -p<*> shop",
		"2026-12-29 14:05:47 gave up after 3 500": "2026-12-29 14:05:47 gave up after 3 500",
	} {
		assert.Equal(t, want, Secrets(line))
	}
}
