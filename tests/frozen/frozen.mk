$(BUILD)/tests/frozen/test_frozen: $(call helpers_in,tests/cases)

# What a user of this release may still have: its modules, its headers, and programs that need its symbols.
FROZEN := tests/frozen/$(VERSION)
.PHONY: freeze
freeze: $(BUILD)/rdslc
	mkdir $(FROZEN)
	for source in tests/frozen/*.rdsl; do $< $$source -o $(FROZEN)/$$(basename $$source .rdsl).ptx || exit; done
	$< $(FROZEN)/client.ptx --emit header -o $(FROZEN)/client.h
	cp runtime/rdsl.h compiler/rdslc.h tests/install/exported-symbols.txt $(FROZEN)
