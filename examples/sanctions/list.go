package main

import (
	"bytes"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"strings"
)

const blank = " \t\r\n\uFEFF" // the decoder passes a byte order mark on as text

// countEntries reads r to its end, and returns how many designations it holds. It
// fails unless r is one whole XML document with at least one.
func countEntries(r io.Reader) (int, error) {
	decoder := xml.NewDecoder(r)
	var depth, roots, entries int
	for {
		token, err := decoder.Token()
		if err == io.EOF { //nolint:errorlint // a wrapped EOF is a connection that broke
			break
		}
		if err != nil {
			return 0, fmt.Errorf("the download is broken: %w", err)
		}
		switch token := token.(type) {
		case xml.StartElement:
			if depth++; depth == 1 {
				roots++
			}
			switch name := token.Name.Local; {
			case roots > 1:
				return 0, errors.New("the download goes on after the end of the list")
			case depth == 1 && strings.EqualFold(name, "html"):
				return 0, errors.New("the download is an HTML page")
			case depth == 2 && name == "Designation":
				entries++
			}
		case xml.EndElement:
			depth--
		case xml.CharData:
			if depth == 0 && len(bytes.Trim(token, blank)) > 0 {
				return 0, errors.New("the download has text outside its XML")
			}
		}
	}
	switch {
	case roots == 0:
		return 0, errors.New("the download is empty")
	case entries == 0:
		return 0, errors.New("the download has no Designation entries")
	}
	return entries, nil
}
