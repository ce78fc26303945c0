# `make record-walks` records tests/samples/walks afresh. That is needed when a step reads
# something new, or when a struct that the recordings hold changes.
$(BUILD)/replay/record: $(BUILD)/obj/tests/replay/record.o $(LIB)
	$(call say,LINK)
	$(Q)$(CC) $(CFLAGS) $(OWN_LDFLAGS) $(LDFLAGS) $^ $(LIBS) -o $@

.PHONY: record-walks
record-walks: $(BUILD)/replay/record $(BUILD)/workloads/chain $(BUILD)/workloads/JavaTour \
	$(BUILD)/workloads/VirtualTour
	tests/replay/record.sh $(BUILD)
