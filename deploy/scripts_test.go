package deploy_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// smallCheckout has the real scripts and a program that builds in a moment.
func smallCheckout(t *testing.T) string {
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(filepath.Join(dir, "deploy"), os.DirFS(".")))
	for name, content := range map[string]string{
		"go.mod": "module example.com/serin\n\ngo 1.21\n", "main.go": "package main\n\nfunc main() {}\n", "README.md": "", "LICENSE": "",
	} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	run(t, dir, "git", "init")
	run(t, dir, "git", "add", ".")
	run(t, dir, "git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-m", "Start")
	return dir
}

func run(t *testing.T, dir, program string, args ...string) string {
	command := exec.Command(program, args...)
	command.Dir = dir
	output, err := command.CombinedOutput()
	require.NoError(t, err, string(output))
	return string(output)
}

func TestArchiveHasTheLicence(t *testing.T) {
	dir := smallCheckout(t)

	run(t, dir, "sh", "deploy/dist.sh", runtime.GOOS+"/"+runtime.GOARCH)

	archives, err := filepath.Glob(filepath.Join(dir, "dist/*.tar.gz"))
	require.NoError(t, err)
	require.Len(t, archives, 1)
	assert.ElementsMatch(t, []string{"serin", "README.md", "LICENSE"}, strings.Fields(run(t, dir, "tar", "-tzf", archives[0])))
}

func TestActionPutsOnlySerinOnThePathOfLaterSteps(t *testing.T) {
	dir, temp := smallCheckout(t), t.TempDir()
	goProgram, err := exec.LookPath("go")
	require.NoError(t, err)
	t.Setenv("PATH", filepath.Dir(goProgram)+":/usr/bin:/bin") // so that an installed serin is not found
	t.Setenv("RUNNER_TEMP", temp)
	t.Setenv("GITHUB_PATH", filepath.Join(temp, "path"))
	t.Setenv("GOOS", "plan9") // the job's own setting

	run(t, dir, "bash", "deploy/ci/install.sh")

	added, err := os.ReadFile(filepath.Join(temp, "path"))
	require.NoError(t, err)
	assert.Equal(t, filepath.Join(temp, "serin")+"\n", string(added))
	run(t, dir, filepath.Join(temp, "serin", "serin"))
}
