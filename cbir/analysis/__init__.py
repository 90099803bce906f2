"""Understanding a whole collection. Read `audit`, `groups` or `labels` first.

labels, ratings        `label`: from examples or from names
audit, kinds           `audit`: runs the checks below and orders their findings
splits                 which pictures are for training, validation and testing
quality                blurred, dark, overexposed and blank pictures
copies, alignment      which neighbours are copies, and the comparison of two pictures that decides it
misfits                wrong labels and outliers
groups, links          `group`, and its folders of links
communities, events    groups by look, and by time and place
space                  the vectors and the graph of nearest neighbours that `audit` and `group` share
"""
