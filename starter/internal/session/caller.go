package session

import (
	"cmp"
	"os"
	"os/user"
)

// Caller is the name that the rollout's events give. Nothing verifies it.
func Caller() string {
	name := "a user of serin"
	if account, err := user.Current(); err == nil {
		name = account.Username
	}
	return cmp.Or(os.Getenv("GITHUB_TRIGGERING_ACTOR"), os.Getenv("GITLAB_USER_LOGIN"), name)
}
