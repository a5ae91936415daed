package e2e

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"
)

// click waits for a visible element with the text. The UI keeps hidden copies of most.
func click(page context.Context, s *shop, selector, text string) {
	s.Helper()
	script := fmt.Sprintf(`(e => (e?.click(), !!e))([...document.querySelectorAll(%q)].find(
		e => e.checkVisibility() && !e.disabled && e.textContent.trim().startsWith(%q)))`, selector, text)
	s.eventually("the page has "+selector+" "+text, func() bool {
		clicked, err := chromedp.Run(page, chromedp.Evaluate[bool](script))
		return err == nil && clicked
	})
}

func TestApprovalFromTemporalsWebUI(t *testing.T) {
	chromium, err := exec.LookPath("chromium")
	if err != nil {
		t.Skip("needs chromium")
	}
	s := openShop(t)
	rollout := s.rolloutAtGate("v2")
	link := output[struct{ UI string }](s.serin("ui", "-o", "json")).UI
	browser, cancel := chromedp.NewExecAllocator(t.Context(), append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(chromium), chromedp.Flag("no-sandbox", os.Geteuid() == 0), chromedp.WindowSize(1400, 1000),
		chromedp.WSURLReadTimeout(patience),
		chromedp.Flag("no-proxy-server", true), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))...)
	defer cancel()
	page, cancel := chromedp.NewContext(browser)
	defer cancel()

	require.NoError(t, chromedp.Do(page,
		chromedp.Navigate(link+"/namespaces/default/workflows?query="+url.QueryEscape(fmt.Sprintf("SerinNamespace=%q", s.namespace)))))
	click(page, s, "a", "rollout/")
	click(page, s, "button", "More Actions")
	click(page, s, "[role=menuitem]", "Send a Signal")
	click(page, s, "dialog[open] button[aria-haspopup]", "")
	click(page, s, "[role=option]", "approve")
	click(page, s, "dialog[open] button", "Submit")

	rollout.isPromoted()
	s.assertRuns("v2")
}
