package template_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/serin-rollouts/serin/internal/template"
)

func TestRedactHidesWhatCommandLinesAndHeadersHold(t *testing.T) {
	for _, c := range []struct{ fields, text, want string }{
		{`args: [--password=hunter2]`, "login with hunter2 failed", "login with (hidden) failed"},
		{`args: [--pin=1234]`, "bad flag --pin=1234 on port 1234", "bad flag --pin=(hidden) on port 1234"},
		{`args: [--password, swordfish]`, "got swordfish.", "got (hidden)."},
		{`args: [-pswordfish]`, "ran -pswordfish, got swordfish", "ran -p(hidden), got (hidden)"},
		{`args: [login, admin, swordfish]`, "got swordfish", "got (hidden)"},
		{`args: ["postgres://shop:s3cr3t!@db/shop"]`, "wrong password s3cr3t!", "wrong password (hidden)"},
		{`args: [--set=db.key=hunter2]`, "got hunter2", "got (hidden)"},
		{`args: ['--key=say"when']`, `Invalid value: "say\"when"`, `Invalid value: "(hidden)"`},
		{`command: [sh, -c, "KEY=hunter2 shop -a swordfish"]`, "hunter2, swordfish", "(hidden), (hidden)"},
		{`command: [sh, -c, "shop --pass 'open sesame'"]`, "got open sesame", "got (hidden)"},
		{`livenessProbe: {exec: {command: [ping, -a, hunter2]}}`, "got hunter2", "got (hidden)"},
		{`lifecycle: {preStop: {exec: {command: [leave, --key=hunter2]}}}`, "got hunter2", "got (hidden)"},
		{`startupProbe: {httpGet: {port: 80, httpHeaders: [{name: A, value: Bearer abc123def}]}}`, "token abc123def", "token (hidden)"},
	} {
		given := pod(t, "{name: app, "+c.fields+"}")
		assert.Equal(t, c.want, template.Pair{Old: given}.Redact(c.text), c.fields)
		assert.Equal(t, c.want, template.Pair{New: given}.Redact(c.text), c.fields)
	}
}

func TestRedactLeavesOrdinaryTextWhole(t *testing.T) {
	for fields, text := range map[string]string{
		`command: [/usr/bin/shop2, server, --verbose, -dry-run]`:      "/usr/bin/shop2: server has no flag --verbose or -dry-run",
		`command: [python3, manage.py]`:                               `python3: File "manage.py", line 3`,
		`args: [server, --port=8080, --debug, "true"]`:                "server on 8080: true",
		`args: [--mode=server]`:                                       "the observer has no servers",
		`command: [sh, -c, "set -e\nmigrate && exec /app/server -v"]`: "migrate: /app/server not found",
	} {
		assert.Equal(t, text, template.Pair{New: pod(t, "{name: app, "+fields+"}")}.Redact(text))
	}
}
