package e2e

import (
	"net/http/httptest"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/serin-rollouts/serin/spec"
)

// documentedRole is the Role that people are told to ask for.
func documentedRole(t *testing.T) (role rbacv1.Role) {
	t.Helper()
	manifest, err := os.ReadFile("../deploy/base/role.yaml")
	require.NoError(t, err)
	require.NoError(t, yaml.UnmarshalStrict(manifest, &role))
	return role
}

// documentedRulesWithout leaves out the rules for each resource, or for each "verb resource".
func documentedRulesWithout(t *testing.T, rights ...string) []rbacv1.PolicyRule {
	t.Helper()
	all := documentedRole(t).Rules
	rules := slices.DeleteFunc(slices.Clone(all), func(rule rbacv1.PolicyRule) bool {
		return slices.Contains(rights, rule.Resources[0]) || slices.Contains(rights, rule.Verbs[0]+" "+rule.Resources[0])
	})
	require.GreaterOrEqual(t, len(all)-len(rules), len(rights), "the Role has a rule for each of %q", rights)
	return rules
}

var readEverything = rbacv1.PolicyRule{APIGroups: []string{"*"}, Resources: []string{"*"}, Verbs: []string{"get", "list", "watch"}}

func TestMistakesGetOneMessageBeforeAnyWrite(t *testing.T) {
	s := openShop(t)
	tap := s.proxyAPI()
	for want, args := range map[string][]string{
		"has no Deployment shoop: it has shop":       {"shoop", "--image", image("v2")},
		"statefulset/shop is not a Deployment":       {"statefulset/shop", "--image", image("v2")},
		"nothing to release":                         {"shop"},
		"step 2 lowers the weight from 50 to 10":     {"shop", "--image", image("v2"), "--steps", "50,10"},
		`--promote "later" is not known`:             {"shop", "--image", image("v2"), "--promote", "later"},
		"check for an unset variable":                {"shop", "--image", image("")},
		"--canary-min 3 is above --canary-max 2":     {"shop", "--image", image("v2"), "--canary-min", "3", "--canary-max", "2"},
		"no such file or directory: give -f a YAML ": {"-f", "missing.yaml"},
	} {
		refused := s.serin(append([]string{"rollout"}, args...)...).exits(2)
		assert.Regexp(t, "^Refused: [^\n]*"+regexp.QuoteMeta(want)+"[^\n]*\n$", refused.stderr.String())
		assert.Empty(t, refused.stdout.String())
	}
	assert.Equal(t, "Refused: unknown flag: --imag\nNext: See `serin rollout --help`\n",
		s.serin("rollout", "shop", "--imag", "x").exits(2).stderr.String())
	assert.Empty(t, tap.seen(isWrite))
}

func TestTemplateThatTheServerRejectsIsRefused(t *testing.T) {
	s := openShop(t)
	file := s.file("rollout.yaml", `{apiVersion: serin.dev/v1, kind: Rollout, metadata: {name: shop},
		spec: {template: {metadata: {labels: {app: shop}}, spec: {containers: [{name: Not_A_Name, image: "shop:v2"}]}}}}`)

	s.steer("rollout", "-f", file).isRefused(spec.CauseInvalid, "the cluster rejects the new template", "Not_A_Name")

	s.assertUntouched()
}

func TestUnreachableClusterExitsOne(t *testing.T) {
	s := newShop(t)
	gone := httptest.NewServer(nil)
	gone.Close()
	s.kubeconfig = s.kubeconfigFor(gone.URL)

	status := s.rollout("v2").ends("", spec.CauseUnreachable)

	assert.Contains(t, status.Reason, "cannot reach the cluster at "+gone.URL)
}

func TestMissingPermissionsAreListedTogether(t *testing.T) {
	s := openShop(t)
	s.grant("reader", readEverything)

	s.rollout("v2", "--as", s.account("reader")).isRefused(spec.CauseForbidden,
		s.account("reader"), "create, patch, delete on leases", "create, patch, delete on horizontalpodautoscalers", "docs/permissions.md")

	s.assertUntouched()
}

func TestDryRunPrintsThePlanAndWritesNothing(t *testing.T) {
	s := openShop(t)
	tap := s.proxyAPI()

	plan := s.serin("rollout", "deploy/shop", "--image", image("v2"), "--env", "TOKEN=hunter2hunter2", "--dry-run").exits(0).stdout.String()

	assert.Contains(t, plan, "shop in namespace "+s.namespace+" on "+strings.TrimPrefix(tap.URL, "http://"))
	assert.Contains(t, plan, image("v1")+" → "+image("v2"))
	assert.Regexp(t, `1 +10 % +20 % +1 +4 +1m`, plan)
	assert.Regexp(t, `3 +50 % +50 % +4 +4 +1m`, plan)
	assert.NotContains(t, plan, "hunter2")
	assert.NotContains(t, plan, "\x1b")
	assert.Empty(t, tap.seen(isWrite))
	_, err := cluster.CoordinationV1().Leases(s.namespace).Get(t.Context(), "shop-serin", metav1.GetOptions{})
	assert.Error(t, err)
}
