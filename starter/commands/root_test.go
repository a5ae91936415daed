package commands

import (
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// execute is for command lines that end before they need a cluster or Temporal.
func execute(line string) (stdout string, _ error) {
	var text strings.Builder
	root := rootCommand(strings.NewReader(""), &printer{stdout: &text, stderr: io.Discard}, nil)
	root.SetOut(&text)
	root.SetArgs(strings.Fields(line))
	err := root.Execute()
	return text.String(), err
}

func TestScaleRefusesFlagsForStepsWhenThereAreNone(t *testing.T) {
	for _, flag := range []string{"--warmup", "--evidence-timeout"} {
		// A second problem ends the command even if the flag is accepted.
		line := "scale shop --replicas -1 " + flag + " 1m"

		_, err := execute(line)
		assert.Contains(t, problemsIn(err), flag+" applies only while a step is held: add --by or --hold")
		for _, steps := range []string{" --by 1", " --hold 1m"} {
			_, err = execute(line + steps)
			assert.EqualError(t, err, "--replicas must be 0 or more")
		}
	}
}

func TestHelpOfCleanupNamesAllThatForceOverrides(t *testing.T) {
	help, err := execute("cleanup --help")

	require.NoError(t, err)
	assert.Regexp(t, `--force .*live rollouts.*short of pods.*gateway`, help)
}
