package console

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/postern/postern/internal/registrytest"
	"github.com/postern/postern/internal/rig"
)

type browser struct {
	t   *testing.T
	ctx context.Context
}

func newBrowser(t *testing.T) browser {
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(rig.Program(t, "chromium")), chromedp.WSURLReadTimeout(rig.Patience),
		chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-quic", true), chromedp.Flag("no-sandbox", os.Geteuid() == 0))
	allocator, stop := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(stop)
	ctx, closeTab := chromedp.NewContext(allocator)
	t.Cleanup(closeTab)
	return browser{t, ctx}
}

func (b browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	rig.Check(b.t, chromedp.Do(b.ctx, steps...))
}

// until also passes over the errors of a page that is still loading.
func (b browser) until(expression string) {
	b.t.Helper()
	rig.Eventually(b.t, expression, func() bool {
		holds, _ := chromedp.Run(b.ctx, chromedp.Evaluate[bool](`document.readyState == "complete" && Boolean(`+expression+`)`))
		return holds
	})
}

func (b browser) ask(expression string) string {
	b.t.Helper()
	answer, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("String("+expression+")"))
	rig.Check(b.t, err)
	return answer
}

// tabTo presses Tab until the focus is on what the selector names, where it must be visible.
func (b browser) tabTo(selector string) {
	b.t.Helper()
	for range 40 {
		if b.do(chromedp.KeyEvent(kb.Tab)); b.ask(fmt.Sprintf("document.activeElement.matches(%q)", selector)) == "true" {
			b.until(`getComputedStyle(document.activeElement).outlineStyle != "none"`)
			return
		}
	}
	b.t.Fatalf("the keyboard does not reach %s", selector)
}

// audit lists what is wrong with a page: markup from outside, overflow, nameless controls, foreign files and faint text.
const audit = `(() => {
	const faults = [];
	if (document.querySelector(".planted")) faults.push("text became markup");
	if (document.documentElement.scrollWidth > innerWidth) faults.push("it scrolls sideways");
	for (const e of document.querySelectorAll("input:not([type=hidden]), select, textarea"))
		if (!e.labels.length && !e.ariaLabel) faults.push("no label: " + e.name);
	for (const r of performance.getEntriesByType("resource")) if (!r.name.startsWith(location.origin)) faults.push("loads " + r.name);
	const canvas = new OffscreenCanvas(1, 1).getContext("2d", {willReadFrequently: true});
	const luminance = (colours) => {
		for (const colour of colours) { canvas.fillStyle = colour; canvas.fillRect(0, 0, 1, 1); }
		const [r, g, b] = [...canvas.getImageData(0, 0, 1, 1).data].map((c) => c <= 10 ? c / 3294 : ((c / 255 + 0.055) / 1.055) ** 2.4);
		return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
	};
	for (const e of document.body.querySelectorAll("*")) {
		if (!e.checkVisibility() || ![...e.childNodes].some((n) => n.nodeType == Node.TEXT_NODE && n.data.trim())) continue;
		const layers = [];
		for (let p = e; p; p = p.parentElement) layers.unshift(getComputedStyle(p).backgroundColor);
		const ratio = luminance(layers) / luminance([getComputedStyle(e).color]);
		if (Math.max(ratio, 1 / ratio) < 4.5) faults.push("faint: " + e.tagName + "." + e.className);
	}
	return [...new Set(faults)].join("; ");
})()`

func TestInChromium(t *testing.T) {
	s, b := newShop(t, registrytest.Start(t)), newBrowser(t)
	messages := chromedp.Console(b.ctx)

	backgrounds := map[string]bool{}
	for _, screen := range []struct {
		scheme string
		width  int64
	}{{"light", 1280}, {"dark", 340}} {
		_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
			Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: screen.scheme}},
		})
		rig.Check(t, err)
		for _, path := range []string{
			"/", link("/contracts", "q", markup), "/contracts", link("/contract", "name", s.subject, "against", "v2"), link("/check", "name", markup), "/parked",
		} {
			b.do(chromedp.EmulateViewport(screen.width, 800), chromedp.Navigate(s.url+path))
			if faults := b.ask(audit); faults != "" {
				t.Errorf("%s, %v: %s", path, screen, faults)
			}
		}
		backgrounds[b.ask("getComputedStyle(document.body).backgroundColor")] = true
	}
	if len(backgrounds) != 2 || !strings.Contains(b.ask("document.body.innerText"), markup) {
		t.Errorf("want two themes, and the markup as text: %v", backgrounds)
	}

	// The picture follows new records by itself, and leaves the focus where it was.
	b.do(chromedp.EmulateViewport(1280, 800), chromedp.Navigate(s.url))
	b.until(`document.querySelectorAll("#flow path").length == 3`)
	b.tabTo("#tables .scroll")
	rig.Check(t, rig.Client(t, rig.Brokers(t)).ProduceSync(t.Context(), &kgo.Record{Topic: s.topic}, &kgo.Record{Topic: s.topic}).FirstErr())
	b.until(`flow.innerText.includes("lag 2") && document.querySelector(".plot:last-child .line").getBBox().height > 0`)
	b.until(`document.activeElement.matches("#tables .scroll")`)

	// From the search to a verdict, by keyboard alone.
	b.do(chromedp.Navigate(s.url + "/contracts"))
	b.tabTo("[type=search]")
	b.do(chromedp.KeyEvent("shop.v1" + kb.Enter))
	b.until(`document.querySelectorAll(".entries li").length == 1`)
	b.tabTo(".entries a")
	b.do(chromedp.KeyEvent(kb.Enter))
	b.until(`document.getElementById("fields")`)
	b.tabTo("a.button")
	b.do(chromedp.KeyEvent(kb.Enter))
	b.until(`document.querySelector("textarea")`)
	b.tabTo("textarea")
	b.do(chromedp.KeyEvent(markup))
	b.tabTo("[value=payload]")
	b.do(chromedp.KeyEvent(kb.Enter))
	b.until(`document.activeElement.id == "verdict" && verdict.innerText.includes("Refused")`)
	if faults, kept := b.ask(audit), b.ask("text.value"); faults != "" || kept != markup {
		t.Errorf("faults %q, and the form holds %q", faults, kept)
	}

	// The browser's first complaint is about this script, which the policy must refuse.
	b.ask(`document.body.append(Object.assign(document.createElement("script"), {text: "console.log('it ran')"}))`)
	for message, err := range messages {
		if err != nil || !strings.Contains(message.Text, "inline script") {
			t.Errorf("the browser says %v, %v", message, err)
		}
		break
	}
}
