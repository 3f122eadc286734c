$(BUILD)/tests/frozen/test_frozen: $(call helpers_in,tests/cases)

.PHONY: freeze
freeze: $(BUILD)/rdslc
	mkdir tests/frozen/$(VERSION)
	for source in tests/frozen/*.rdsl; do \
		$< $$source -o tests/frozen/$(VERSION)/$$(basename $$source .rdsl).ptx || exit; done
