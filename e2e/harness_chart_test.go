package e2e

import (
	"encoding/base64"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// helmRelease is the chart in testdata, installed with the real helm. Its commands act as an administrator.
type helmRelease struct {
	*shop
	// values are those of the next version.
	values []string
}

func installChart(t *testing.T, flags ...string) *helmRelease {
	if _, err := exec.LookPath("helm"); err != nil {
		t.Skip("needs helm")
	}
	h := &helmRelease{shop: newShop(t), values: []string{"--set", "image=" + image("v1")}}
	h.kubeconfig = cluster.kubeconfig
	h.helm(slices.Concat([]string{"install", "shop", "testdata/chart"}, h.values, flags)...)
	h.awaitRolledOut()
	return h
}

func (h *helmRelease) helm(args ...string) string {
	h.Helper()
	return runHelm(h.shop, args...)
}

func runHelm(s *shop, args ...string) string {
	s.Helper()
	command := exec.Command("helm", append(args, "--kubeconfig", cluster.kubeconfig, "-n", s.namespace)...)
	var complaints transcript
	command.Stderr = &complaints
	printed, err := command.Output()
	require.NoError(s, err, "helm %s: %s", args, &complaints)
	return string(printed)
}

func (h *helmRelease) set(values ...string) *helmRelease {
	for _, value := range values {
		h.values = append(h.values, "--set", value)
	}
	return h
}

func (h *helmRelease) upgrade() {
	h.helm(append([]string{"upgrade", "shop", "testdata/chart", "--no-hooks"}, h.values...)...)
}

// canary renders the next version anew, as a CI step does, and releases it.
func (h *helmRelease) canary(flags ...string) *command {
	h.Helper()
	rendered := h.helm(append([]string{"template", "shop", "testdata/chart", "--is-upgrade"}, h.values...)...)
	return h.release(h.file("rendered.yaml", rendered), flags...)
}

func (h *helmRelease) password() string {
	h.Helper()
	secret, err := cluster.CoreV1().Secrets(h.namespace).Get(h.Context(), "till", metav1.GetOptions{})
	require.NoError(h, err)
	return string(secret.Data["PASSWORD"])
}

// brought lists the Secrets, ServiceAccounts, Roles and bindings in the namespace, but for Helm's and Kubernetes' own.
func (h *helmRelease) brought() (names []string) {
	h.Helper()
	for _, word := range []string{"secrets", "serviceaccounts", "roles", "rolebindings"} {
		entry, err := cluster.Catalog().Find("", word)
		require.NoError(h, err)
		list, err := cluster.Any(entry.Kind, h.namespace).List(h.Context(), metav1.ListOptions{LabelSelector: "owner!=helm"})
		require.NoError(h, err)
		for _, item := range list.Items {
			if name := item.GetName(); name != "default" && name != "serin" {
				names = append(names, entry.Kind.Kind+" "+name+strings.Repeat(" (owned)", len(item.GetOwnerReferences())))
			}
		}
	}
	return names
}

// assertHidden looks for the value, plain and in base64, in all that the rollouts have stored or printed.
func (h *helmRelease) assertHidden(value string, printed ...string) {
	h.Helper()
	all := lines(printed) + h.histories(h.dialTemporal()) + h.steer("report").stdout.String()
	require.NoError(h, filepath.WalkDir(h.home, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			content, _ := os.ReadFile(path) // the server may have removed it since
			all += string(content)
		}
		return err
	}))
	assert.Zero(h, strings.Count(all, value), "%s is stored or printed", value)
	assert.Zero(h, strings.Count(all, base64.StdEncoding.EncodeToString([]byte(value))), "%s is, in base64", value)
}
