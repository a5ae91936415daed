package deploy_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

const module = "github.com/serin-rollouts/serin"

func TestProgramsLinkNothingThatOnlyTestsAndToolsNeed(t *testing.T) {
	unwanted := regexp.MustCompile(`^(` + module + `/(sandbox|e2e|examples|internal/(golden|fixture))|` +
		`k8s\.io/(kubernetes|apiserver|kubectl|component-base)|go\.etcd\.io|sigs\.k8s\.io/controller-runtime|` +
		`github\.com/(chromedp|invopop|santhosh-tekuri|prometheus/prometheus))(/|$)`)
	// Temporal's SDK and client-go import test helpers themselves, so these can only be kept out of Serin's own imports.
	testHelper := regexp.MustCompile(`^(testing|net/http/httptest|github\.com/stretchr/.*|.*/(fake|testing|testsuite|mocks))$`)

	for line := range strings.Lines(run(t, "..", "go", "list", "-deps", "-f", `{{.ImportPath}} {{join .Imports " "}}`, ".")) {
		linked, imports, _ := strings.Cut(line, " ")
		assert.NotRegexp(t, unwanted, linked)
		if strings.HasPrefix(linked, module) {
			for _, imported := range strings.Fields(imports) {
				assert.NotRegexp(t, testHelper, imported, "imported by %s", linked)
			}
		}
	}
}

func TestOnlySerinItselfLinksTheTemporalServer(t *testing.T) {
	for linked := range strings.Lines(run(t, "..", "go", "list", "-deps", "./starter", "./worker")) {
		assert.NotRegexp(t, `^(go\.temporal\.io/server|github\.com/temporalio/ui-server)/`, linked)
	}
}
