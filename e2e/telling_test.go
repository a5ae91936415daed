package e2e

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/serin-rollouts/serin/spec"
)

type webhook struct {
	*httptest.Server
	mu       sync.Mutex
	received []string
}

func startWebhook(s *shop, answer int) *webhook {
	hook := &webhook{}
	hook.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // the test looks at what came
		hook.mu.Lock()
		defer hook.mu.Unlock()
		hook.received = append(hook.received, string(body))
		w.WriteHeader(answer)
	}))
	s.Cleanup(hook.Close)
	return hook
}

// bodies leaves out repeats, since a notice may come twice.
func (w *webhook) bodies() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Compact(slices.Sorted(slices.Values(w.received)))
}

func TestNoticesEventsAndReportTellOfARollout(t *testing.T) {
	s := openShop(t)
	hook, broken := startWebhook(s, http.StatusOK), startWebhook(s, http.StatusInternalServerError)
	s.env = []string{"HOOK=" + hook.URL + "/sesame"}
	rollout := s.rolloutAtGate("v2", "--notify", "HOOK", "--notify", broken.URL)
	assert.Contains(t, s.serin("report", "shop").exits(0).stdout.String(), "<svg")
	approver := *s
	approver.env = []string{"GITLAB_USER_LOGIN=<script>release-bot"}
	approver.steer("approve").exits(0)

	status := rollout.isPromoted()

	assert.Contains(t, lines(status.Warnings), "notification 2 could not be sent")
	var told []string
	for _, body := range hook.bodies() {
		var notice spec.Notice
		require.NoError(t, json.Unmarshal([]byte(body), &notice))
		told = append(told, string(notice.Occasion)+" "+string(notice.Outcome))
	}
	assert.ElementsMatch(t, []string{"start running", "approval running", "verdict promoted"}, told)
	assert.NotContains(t, s.histories(s.dialTemporal()), "sesame")
	events, err := cluster.CoreV1().Events(s.namespace).List(t.Context(),
		metav1.ListOptions{FieldSelector: "source=serin,involvedObject.uid=" + string(s.before.UID)})
	require.NoError(t, err)
	assert.Len(t, events.Items, 3)
	assert.Contains(t, s.serin("report", "shop", "--id", status.ID).exits(0).stdout.String(), "&lt;script&gt;release-bot")
}

// startScript runs a shell as a CI runner would, with serin on its path.
func startScript(s *shop, text string, env ...string) *command {
	job := *s
	job.env = append([]string{"PATH=" + workDir + string(os.PathListSeparator) + os.Getenv("PATH")}, env...)
	return job.startProgram("/bin/bash", "-e", "-c", text)
}

func TestGitHubActionReportsAndAbortsWhenCancelled(t *testing.T) {
	takesLong(t)
	s := openShop(t)
	action, err := filepath.Abs("../deploy/ci/action.sh")
	require.NoError(t, err)
	outputs, summary := s.file("outputs", ""), s.file("summary", "")
	step := func(verb string, inputs ...string) *command {
		return startScript(s, "exec '"+action+"' "+verb,
			append(inputs, "CI=true", "GITHUB_ACTIONS=true", "GITHUB_OUTPUT="+outputs, "GITHUB_STEP_SUMMARY="+summary,
				"INPUT_DEPLOYMENT=shop", "INPUT_NAMESPACE="+s.namespace)...)
	}

	failed := step("rollout", "INPUT_IMAGE="+image("crash"), `INPUT_ARGS=--checks health --env "NOTE=$(id) b"`).exits(3)
	assert.Contains(t, failed.stdout.String()+failed.stderr.String(), "\n::error title=Rollout failed::")
	assert.Contains(t, s.read(outputs), "\noutcome=failed\n")
	assert.Contains(t, s.read(summary), "Failed")

	require.NoError(t, os.Truncate(outputs, 0))
	step("rollout", "INPUT_IMAGE="+image("v2"), "INPUT_ARGS=--checks health --hold 1h").awaitOutput("holding for").signal(os.Kill)
	id, _, _ := strings.Cut(strings.TrimPrefix(s.read(outputs), "id="), "\n")
	step("abort", "INPUT_ID="+id, "INPUT_ARGS=--hold 1h --kubeconfig "+s.kubeconfig+" --force", "KUBECONFIG=/none").exits(0)
	s.assertUntouched()

	s.env = []string{"CI=true"}
	assert.Contains(t, lines(s.rollout("v2", "--detach", "--hold", "1h").exits(0).status().Warnings), "loses its worker")
	s.steer("abort").exits(0)
}

func TestGitLabTemplateReportsAndAbortsWhenCancelledOrTimedOut(t *testing.T) {
	t.Parallel()
	for _, status := range []string{"canceled", "timedout"} {
		t.Run(status, func(t *testing.T) { assertGitLabJobAborts(t, status) })
	}
}

func assertGitLabJobAborts(t *testing.T, jobStatus string) {
	s := openShop(t)
	var template map[string]struct {
		Script []string `json:"script"`
		After  []string `json:"after_script"`
	}
	require.NoError(t, yaml.Unmarshal([]byte(s.read("../deploy/ci/gitlab.yml")), &template))
	job, dir := template[".serin"], t.TempDir()
	run := func(steps []string) *command {
		return startScript(s, "cd '"+dir+"'\n"+lines(steps), "CI_JOB_STATUS="+jobStatus,
			"SERIN_DEPLOYMENT=shop", "SERIN_IMAGE="+image("v2"), "SERIN_WHERE=-n "+s.namespace, "SERIN_ARGS=--checks health --hold 1h")
	}

	script := run(job.Script).awaitOutput("holding for")
	s.eventually("the job has the ID", func() bool {
		info, err := os.Stat(filepath.Join(dir, "serin.id"))
		return err == nil && info.Size() > 0
	})
	run(job.After).exits(0)

	script.exits(5)
	assert.Contains(t, s.read(filepath.Join(dir, "serin-report.xml")), "Aborted")
	s.assertUntouched()
}
