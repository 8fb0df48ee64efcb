package dashboard

import (
	_ "embed"
	"io"
	"net/http"
)

var (
	//go:embed assets/index.html
	indexHTML string
	//go:embed assets/style.css
	styleCSS string
	//go:embed assets/icon.svg
	iconSVG string
	//go:embed assets/text.js
	textJS string
	//go:embed assets/charts.js
	chartsJS string
	//go:embed assets/card.js
	cardJS string
	//go:embed assets/controls.js
	controlsJS string
	//go:embed assets/frozen.js
	frozenJS string
	//go:embed assets/page.js
	pageJS string
)

func serveAsset(w http.ResponseWriter, name string) {
	var mediaType, content string
	switch name {
	case "":
		mediaType, content = "text/html", indexHTML
	case "style":
		mediaType, content = "text/css", styleCSS
	case "icon":
		mediaType, content = "image/svg+xml", iconSVG
	case "script":
		// One module: an import needs a path, and the handler has none of its own.
		mediaType, content = "text/javascript", textJS+chartsJS+cardJS+controlsJS+frozenJS+pageJS
	default:
		http.Error(w, "unknown value of get: leave it out for the page, or use get=stats for JSON", http.StatusNotFound)
		return
	}
	w.Header().Set("Content-Type", mediaType+"; charset=utf-8")
	_, _ = io.WriteString(w, content) // it fails only if the viewer has gone
}
