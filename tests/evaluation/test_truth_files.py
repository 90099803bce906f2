"""Every way of writing the same ground truth gives the same cases, and what is unclear is refused."""

import os
import re
from pathlib import Path

import numpy as np
import pytest
from evaluation_sets import make_index, make_picture

import cbir
from cbir.errors import CbirError, UsageError
from cbir.evaluation import RowLabels, evaluate, read_labels
from cbir.evaluation.task import Folders
from cbir.evaluation.truth import load_truth
from cbir.evaluation.truth.columns import Layout


def read(text, paths, file="truth.txt", **layout):
    """The relevant images of each query, by stem."""
    index = make_index(dict.fromkeys(paths, 0))
    Path(file).write_bytes(text if isinstance(text, bytes) else text.encode())
    answers = {}
    for case in load_truth(index.collection, file, Folders(index.collection), Layout(**layout))[0].cases:
        image = case.query.image
        query = Path(index.paths[image] if isinstance(image, int) else image).stem
        answers[query] = {Path(index.paths[row]).stem for row in case.relevant()[0]}
    return answers


NUMBERED = [f"photos/{number}.png" for number in range(6)]
LISTS = {
    "plain": "0.png 1.png 2.png\n3.png 4.png\n",
    "colon": "0.png: 1.png, 2.png\n3.png: 4.png",
    "colon and spaces": "0.png : 1.png 2.png\n3.png : 4.png",
    "spreadsheet": "\ufeffsep=;\r\nMy lists;;\r\n;;\r\nQuery;Relevant;\r\n"
    "0.png;1.png;2.png\r\n3.png;4.png;\r\n;;\r\n",
    "away from the corner": ",,,\n,0.png,1.png,2.png\n,3.png,4.png,\n",
    "rules": "=====\n0.png: 1.png, 2.png\n-----\n3.png: 4.png\n,,,",
    "old mac": "0.png\t1.png\t2.png\r3.png\t4.png\r",
    "list in a cell": 'query,relevant\n0.png,"1.png, 2.png"\n3.png,4.png',
    "list in a cell, no header": "0.png,1.png;2.png\n3.png,4.png",
    "lines in a cell": '0.png,"1.png\n2.png"\n3.png,4.png',
    "pandas": ",query,relevant\n0,0.png,\"['1.png', '2.png']\"\n1,3.png,['4.png']",
    "notes": "id,query,relevant,notes\n5,0.png,1.png 2.png,easy\n1,3.png,4.png,",
    "pairs": "0.png,1.png\n3.png,4.png\n0.png,2.png",
    "pairs of stems": "0,1\n3,4\n0,2",
    "pairs, query last": "relevant,query\n1.png,0.png\n4.png,3.png\n2.png,0.png",
    "stems": "0 1 2\n3 4",
    "stems and colon": "0: 1, 2\n3: 4",
    "stems under a header": "query,match 1,match 2\n0,1,2\n3,4,",
    "comments": "# it's \"mine\n0.png 1.png 2.png # 5.png\n\n#5.png 0.png\n3.png 4.png #note",
    "comment in csv": "0.png,1.png,2.png # 5.png, no\n3.png,4.png,# 5.png",
    "title of header words": "Relevant images per query\n0.png 1.png 2.png\n3.png 4.png",
    "title with a comma": "The truth for these queries, from all of my images\n0.png,1.png,2.png\n3.png,4.png",
    "title with a number": "Truth for 2 queries\n0 1 2\n3 4",
    "repeats and itself": "0.png 0.png 1.png 1.png\n0.png 2.png\n3.png 4.png",
    "paths": "photos/0.png ./photos/1.png ../photos/2.png\nPHOTOS\\3.PNG .\\photos\\4",
    "another machine": 'C:\\Me\\photos\\0.png: C:\\Me\\photos\\1.png, "C:\\Me\\photos\\2.png"\n'
    "/m/photos/3.png: 4.png",
    "quotes": "\"0.png\" '1.png' “2.png”\n3.png 4.png",
    "qrels": "0.png 0 1.png 1\n0.png 0 2.png 2\n0.png 0 5.png 0\n3.png 0 4.png 1\n3.png 0 5.png -1",
    "qrels with a header": "topic iteration docno relevance\n0.png 0 1 1\n0.png 0 2 1\n3.png 0 4 1",
    "qrels of stems": "0\tQ0\t1\t1\n0\tQ0\t2\t1\n0\tQ0\t5\t0\n3\tQ0\t4\t1",
    "graded": "query,image,relevant\n0,1,1\n0,2,1\n0,5,0\n3,4,1",
    "graded as correct": "query,result,correct (0/1)\n0,1,1\n0,2,1\n0,5,0\n3,4,1",
    "yes or no": "query,image,relevance\n0.png,1.png,yes\n0.png,2.png,TRUE\n0.png,5.png,No\n3.png,4.png,1",
    "lists, query last": "relevant,query\n1.png 2.png,0.png\n4.png,3.png",
    "labelled pairs, backwards": "label,image2,image1\n1,1.png,0.png\n1,2.png,0.png\n1,4.png,3.png",
    "an image and those like it": "id,image,similar\n5,0.png,1.png 2.png\n1,3.png,4.png",
    "ucid": "# queries\n0.png:\n  1.png\n  2.png\n\n3.png:\n  4.png",
    "ucid with tabs": "0.png:\n\t1.png\n\t2.png\n3.png:\n\t4.png",
    "plural titles": "query_id,relevant_ids\n0.png,1 2\n3.png,4",
    "a remark in a title": "Query,Similar photos (comma separated)\n0.png,1.png 2.png\n3.png,4.png",
    "ucid of stems": "0:\n1\n2\n3:\n4",
    "triplets": "anchor,positive,negative\n0.png,1.png,5.png\n0.png,2.png,3.png\n3.png,4.png,5.png",
    "triplets with spaces": "neg_img anchor_img pos_img\n5 0 1\n3 0 2\n5 3 4",
    "labelled pairs": "image1,image2,label\n0.png,1.png,1\n0.png,2.png,1\n0.png,5.png,0\n3.png,4.png,1",
    "labelled pairs of stems": "id,img_a,img_b,same\n1,0,1,1\n2,0,2,1\n3,0,5,0\n4,3,4,1",
    "pairs judged in words": "image_a,image_b,label\n0,1,same\n0,2,same\n0,5,different\n3,4,same",
    "ids beside names": "query_id,query,image_id,image\n1,0.png,5,1.png\n1,0.png,4,2.png\n2,3.png,0,4.png",
    "triplets under a comment": "# anchor,positive,negative\n0.png,1.png,5.png\n0.png,2.png,3.png\n3.png,4.png,5.png",
    "a comment cut otherwise": "# anchor negative positive\n# by me\n0,5,1\n0,3,2\n3,5,4",
    "grades under a comment": "#query image grade\n0 1 1\n0 2 1\n0 5 0\n3 4 1",
    "titles cut otherwise": "anchor positive negative\n0,1,5\n0,2,3\n3,4,5",
    "a comment of three words": "# my own lists\n0.png 1.png 2.png\n3.png 4.png",
    "a title of several words": "query,true_matches\n0,1 2\n3,4",
    "a comment on pairs": "# query, then what is relevant\n0.png,1.png\n3.png,4.png\n0.png,2.png",
    "pairs with a split": "query,relevant,split\n0,1,test\n0,2,test\n5,lost,train\n3,4,test",
    "json": '{"0.png": ["1.png", "2.png"], "3.png": "4.png"}',
    "json of numbers": '\ufeff{"0": [1, 2], "3": [4]}',
    "json of grades": '{"0.png": {"1.png": 1, "2.png": 3, "5.png": 0}, "3.png": {"4.png": true}}',
    "json records": '[{"query": "0.png", "relevant": ["1.png", "2.png"]}, {"relevant": [4], "query": 3}]',
    "json lines": '{"query": "0.png", "relevant": ["1.png", "2.png"]}\n'
    '{"query": "3.png", "relevant": ["4.png"]}',
}
LABELS = {
    "plain": "0.png,cats\n1.png,cats\n2.png,big dogs\n3.png,big dogs",
    "numbers that are also names": "0.png 4\n1.png 4\n2.png 5\n3.png 5",
    "stems": "0,cats\n1,cats\n2,dogs\n3,dogs",
    "stems and numbers": "image;class\n0;4\n1;4\n2;5\n3;5",
    "label first": "Label\tFile name\ncats\t0.png\ncats\t1.png\ndogs\t2.png\ndogs\t3.png",
    "more columns": "id,path,label,camera\n5,0,a,x\n4,1,a,y\n3,2,b,x\n2,3,b,y",
    "two classes beside numbers": "index,path,label,camera\n0,0.png,0,4\n1,1.png,0,5\n2,2.png,1,4\n3,3.png,1,5",
    "an item beside the label": "path,label,item_id\n0,a,w\n1,a,x\n2,b,y\n3,b.,z",
    "label twice": "path,class_id,class_name\n0.png,1,a\n1.png,1,a\n2.png,2,b\n3.png,2,b",
    "a picture as label": "path,label\n0.png,0.png\n1.png,0.png\n2.png,2.png\n3.png,2.png",
    "typed": "0.png, Cats\n1.png ,cats \n2.png,dogs # sure?\n3.png,dogs",
    "hash and a space in labels": "path,label\n0.png,Room # 1\n1.png,Room # 1\n2.png,Room # 2\n3.png,Room # 2",
    "other columns": "path,label,quality_ok,shown\n0,a,1,public\n1,a,0,private\n2,b,1,public\n3,b,0,public",
    "a bar in a label": "path,label\n0.png,a|b\n1.png,a|b\n2.png,c\n3.png,c",
    "hash in labels": "0.png,set #1\n1.png,set #1\n2.png,set #2\n3.png,set #2",
    "from cbir label": "path,label,confidence\n0.png,a,0.9\n1.png,a,1\n2.png,b,1\n3.png,b,1\n4.png,,0\n5.png,,0",
    "commas in labels": 'path,label\n0,"Paris, France"\n1,"Paris, France"\n2,"Lyon, France"\n3,"Lyon, France"',
    "a number in labels": "0.png,class 4\n1.png,class 4\n2.png,class 5\n3.png,class 5",
    "a set's name in a title": "test_image,label\n0.png,a\n1.png,a\n2.png,b\n3.png,b",
    "products": "image,product_id\n0.png,7\n1.png,7\n2.png,8\n3.png,8",
    "with captions": "image,caption,label\n0.png,w,a\n1.png,x,a\n2.png,y,b\n3.png,z,b",
    "a record with no label": '{"path": 5}\n'
    + "\n".join(f'{{"path": {n}, "label": {n // 2}}}' for n in range(4)),
    "json of records": '{"0": {"label": "a"}, "1": {"label": "a"}, "2": {"label": "b"}, "3": {"label": "b"}}',
    "joined files": "path,label\n0.png,a\n1.png,a\npath,label\n2.png,b\n3.png,b",
    "a box and a name": "name,image,x,y,label\np,0,5,4,a\nq,1,3,2,a\nr,2,1,0,b\ns,3,0,0,b",
    "a label within another": "0.png,dog\n1.png,dog\n2.png,hot dog\n3.png,hot dog",
    "a target": "file,target\n0.png,a\n1.png,a\n2.png,b\n3.png,b",
    "unknown header": "Bild;Klasse\n0.png;a\n1.png;a\n2.png;b\n3.png;b",
    "json": '{"0.png": 4, "1.png": 4, "2.png": 5, "3.png": 5}',
    "json records": '[{"path": 0, "label": 4}, {"path": 1, "label": 4}, '
    '{"path": 2, "label": 5}, {"path": 3, "label": 5}]',
}
TAGS = {
    "bars": "image,labels\n0.png,sky\n1.png,sky|sea\n2.png,Sea | big dog\n3.png,big dog",
    "commas": "image;tags\n0.png;sky\n1.png;sky, sea\n2.png;sea, dog\n3.png;dog",
    "pandas": "image,labels\n0.png,['sky']\n1.png,\"['sky', 'sea']\"\n2.png,\"['sea', 'dog']\"\n3.png,['dog']",
    "tuples": 'image,labels\n0.png,"(7,)"\n1.png,"(7, 8)"\n2.png,"(8, 9)"\n3.png,"(9,)"',
    "a row a tag": "path,tag\n0,sky\n1,sky\n1,sea\n2,sea\n2,dog\n3,dog",
    "json": '{"0.png": ["sky"], "1.png": ["sky", "sea"], "2.png": ["sea", "a, b"], "3.png": ["a, b"]}',
    "json records": '[{"image": 0, "label": [7]}, {"image": 1, "label": [7, 8]}, {"image": 2, "label": [8, 9]}, '
    '{"image": 3, "label": 9}]',
}
REFUSED = {
    "1 0 3 1\n1 0 4 1\n2 0 5 1": "topics 1 to 2",
    "query-id\tcorpus-id\tscore\n1\t3\t1\n2\t5\t1": "topics 1 to 2",
    '{"1": {"3": 1}, "2": {"5": 1}}': "topics 1 to 2",
    "qid,docid,rel\n1,3.png,1\n2,5.png,1": "topics 1 to 2",
    "image,label\n0.png,sky\n1.png,sea|sky": "'label' may hold tags such as 'sky'",
    "0.png,sky;sea\n1.png,sea;dog": "may hold tags such as 'sea'",
    "image,tags\n0.png,haze road\n1.png,road": "'tags' may hold tags such as 'road'",
    "image,label\n0.png,sky\n1.png,sky|sea": "'label' may hold tags such as 'sky'",
    "image,labels\n0.png,7 8\n1.png,7 9": "'labels' may hold tags such as '7'",
    "image,tags\n0.png,#sky #sea\n1.png,#sea": "'tags' may hold tags such as '#sea'",
    '[{"image": 0, "labels": [1, 0, 0]}, {"image": 1, "labels": [0, 1, 1]}]': "a 0 or 1 for each class",
    "path,label,role\n0.png,a,query\n1.png,a,": "'role' holds ''",
    "path,label,image_set\n0.png,a,query\n1.png,a,extra": "'image_set' holds 'extra'",
    "path,label,gallery\n0.png,a,0\n1.png,a,1": "'gallery' marks rows",
    "path,label,in_test\n0.png,a,0\n1.png,a,1": "'in_test' marks rows",
    "query,match,no_match\n0.png,1.png,2.png": "'no_match' is not understood",
    "query,correct_image,wrong_image\n0.png,1.png,2.png": "'wrong_image' is not understood",
    "query,positive,hard\n0.png,1.png,2.png": "'hard' is not understood",
    "query,relevant,camera_id\n0,1,2": "'camera_id' is not understood",
    "query,image,class\n0.png,1.png,0\n2.png,3.png,1": "'class' is not understood",
    "image1,image2,different_class\n0.png,1.png,0\n2.png,3.png,1": "'different_class' is not understood",
    "image1,image2,distance_score\n0.png,1.png,0\n2.png,3.png,1": "'distance_score' is not understood",
    'label,path\n"a,0.png\nb,1.png\nb",2.png': "line 2: a quote is not closed",
    "path,label,split\n0.png,a,x\n1.png,a,y": "'split' holds 'x'",
    "path,label,split\n0.png,a,query\n1.png,a,train": "'split' needs either",
    "path,label,is_query\n0.png,a,1\n1.png,a,0": "'is_query'",
    "path,label,is_query\n2.png,1,1\n3.png,1,0": "'is_query'",
    "path,label,query\n2.png,1,1\n3.png,1,0": "'query'",
    "path,label,is_gallery\n0.png,a,True\n1.png,a,False": "'is_gallery' marks rows",
    "path,label,is_training_image\n0.png,a,0\n1.png,a,1": "'is_training_image' marks rows",
    "path,label,is_valid\n0.png,a,True\n1.png,a,False": "'is_valid' marks rows",
    "path,label,training_image\n0.png,a,0\n1.png,a,1": "'training_image' marks rows",
    "image,label\n0.png,sky sea\n1.png,sea\n2.png,sea sky": "may hold tags such as 'sea'",
    "image,tags\n0.png,sky/sea\n1.png,sea": "may hold tags such as 'sea'",
    "path,label,junk\n0.png,a,0\n1.png,a,1": "'junk' marks rows",
    "source_image,target_image,label\n0.png,1.png,1\n2.png,3.png,0": "'target_image' may hold queries or answers",
    "Anker,Positiv,Negativ\n0.png,1.png,2.png": "'Negativ' is not understood",
    "image1,image2,image3\n0.png,1.png,2.png": "'image3' is not understood",
    "query,image,distance\n0.png,1.png,0.2": "'distance' is not understood",
    "query,negative\n0.png,1.png": "is not understood",
    "text,image\n,1.png": "line 2",
    "0.png 1.png\n\n2.png 9.png 8.png": r"line 3: '9.png' is not in the index.*\(1 more: line 3\)",
    "9.png,a\n0.png,a\n1.png,a": "line 1: '9.png' is not in the index",
    "lost,a\n0,a\n1,a": "line 1: 'lost' is not in the index",
    "image9,class1\n0,class1\n1,class1": "line 1: 'image9' is not in the index",
    "9 1 2\n3 4": "line 1: '9' is not in the index",
    "0,1\n0,2\n3,4\n3,9": "line 4: '9' is not in the index",
    "0.png 1.jpg": "did you mean photos/1.png",
    "other/0.png 1.png": "'other/0.png' is not in the index",
    "0,4\n1,4\n2,5\n3,5": "line 1: this may be lists or labels; add a header.*--truth-form",
    "4,0.png\n4,1.png\n5,2.png": "fits no form",
    "0.png,1.png,1\n2.png,3.png,0": "fits no form",
    "0,1,1\n0,2,0": "may be lists or pairs or triplets",
    "0.png,1.png,2.png\n0.png,3.png,4.png": "may be lists or triplets",
    "0.png,1.png,2.png\n2.png,3.png,5.png": "may be lists or triplets",
    "# triplets\n0 1 5\n3 4 5": "may be lists or triplets",
    "# Anker Positiv Negativ\n0.png 1.png 2.png": "'Negativ' is not understood",
    "# anchor,positive,impostor\n0.png,1.png,2.png": "'impostor' is not understood",
    "image,ground_truth\n2.png,0\n3.png,1": "'ground_truth' is not understood",
    "lost 1 2\n3 4": "line 1: 'lost' is not in the index",
    "anchor good bad worse\n0.png 1.png 2.png 3.png": "'bad' is not understood",
    "Datei,Treffer\n0.png,1.png": "'Treffer' may hold queries or answers",
    "image,other,label\n2,3,1\n4,5,0": "'other' may hold queries or answers",
    "text,image,label\na cat,0.png,1\na dog,1.png,0": "'text' may hold queries or answers",
    "query,match,score\n0.png,1.png,0.03": "'0.03' is not a grade",
    "query,match\n2,3,1\n2,4,0": "'1' is under no title",
    '{"0.png": [4, 5], "1.png": [4]}': "may be lists or tags",
    "0.png,a\n1.png,a\n0.png,b": "line 3: '0.png' is already labelled 'a'",
    "0.png,a\n1.png,#N/A\n2.png,NaN": "line 2: '1.png' has no label",
    "0.png,1.png,#REF!,2.png": "'#REF!' is not in the index",
    "0.png,1.png\n#N/A,2.png": "line 2: '#N/A' is not in the index",
    "0.png,1.png,#9.png,2.png": "'#9.png' is not in the index",
    "query,image,grade\n0.png,1.png,": "line 2: '' is not a grade",
    '0.png,a\n1.png,"a\n2.png,b\n3.png,b': "line 2: a quote is not closed",
    "path,label\n0.png,a, b": "line 2: more cells",
    "path,group,category\n0.png,a,x\n1.png,a,y": "'category' may be the label",
    "query,image,junk\n0.png,1.png,1": "'junk' is not understood",
    "query,image,wrong\n0.png,1.png,0": "'wrong' is not understood",
    "query,relevant\n0.png,1.png\n,2.png": "line 3: a query or an image is missing",
    "0 0 1 1\n0 0 2 1\n3 0 4": "line 3: a line of qrels",
    "0 0 1 1\n0 0 2 1\n3 0 4 good": "line 3: 'good' is not a grade",
    "0.png 0 1 1\n0.png 0 1 0": "line 2: '1' is judged twice",
    '{"0.png": ["1.png"], "0.png": ["2.png"]}': "'0.png' twice",
    '{"0.png": ["1.png",\n]}': "not valid JSON.*line [12]",
    '{"0.png": [["1.png"]]}': "at '0.png': found a list",
    "": "names no indexed image",
    "0.png 1.png".encode("utf-16"): "save it as UTF-8",
    "0.png é.png".encode("cp1252"): "line 1.*save the file as UTF-8",
}


@pytest.mark.parametrize("form", LISTS)
def test_lists(form):
    assert read(LISTS[form], NUMBERED) == {"0": {"1", "2"}, "3": {"4"}}


@pytest.mark.parametrize("form", LABELS)
def test_labels(form):
    assert read(LABELS[form], NUMBERED) == {"0": {"1"}, "1": {"0"}, "2": {"3"}, "3": {"2"}}


@pytest.mark.parametrize("form", TAGS)
def test_images_that_share_a_tag_are_relevant(form):
    assert read(TAGS[form], NUMBERED) == {"0": {"1"}, "1": {"0", "2"}, "2": {"1", "3"}, "3": {"2"}}


@pytest.mark.parametrize("word", ["img", "product", "query"])
@pytest.mark.parametrize("text", ['{"@0": {"@1": 2, "@2": 1}, "@3": {"@4": 1}}', "@0: @1, @2\n@3: @4"])
def test_names_that_are_made_of_titles_words_are_no_header(word, text):
    answers = read(text.replace("@", f"{word}_"), [f"photos/{word}_{number}.png" for number in range(6)])
    assert answers == {f"{word}_0": {f"{word}_1", f"{word}_2"}, f"{word}_3": {f"{word}_4"}}


def test_rows_of_three_that_do_not_overlap_are_lists_with_a_notice(caplog):
    assert read("0 1 2\n1 0 2\n3 4", NUMBERED) == {"0": {"1", "2"}, "1": {"0", "2"}, "3": {"4"}}
    assert not caplog.text
    assert read("0 1 2\n1 0 2\n3 4 5", NUMBERED) == {"0": {"1", "2"}, "1": {"0", "2"}, "3": {"4", "5"}}
    assert "--truth-form triplets" in caplog.text


@pytest.mark.parametrize(
    "text",
    [
        "{0} {1} {2}\n{3} {4}",
        "{0}: {1}, {2}\n{3}:{4}",
        "{0}:\n{1}\n{2}\n{3}:\n{4}",
        "query,relevant\n{0},{1} {2}\n{3},{4}",
        "{0} 0 {1} 1\n{0} 0 {2} 1\n{3} 0 {4} 1",
    ],
)
@pytest.mark.parametrize(
    "rows",
    [
        [f"s3://bucket/{n}.jpg" for n in range(5)],
        [f"https://example.org:8080/{n}.jpg?w=9" for n in range(5)],
        [f"urn:item:{n}" for n in range(5)],
        ["sku-1", "sku-1:back", "sku-1:side", "sku-2:back", "sku-2"],
        ["1.jpg", "cats/1.jpg", "cats/cats/1.jpg", "2.jpg", "cats/2.jpg"],
    ],
)
def test_rows_that_are_no_files_go_by_their_names(text, rows):
    cbir.write_index("cbir.h5", rows, {"v": np.eye(5)})
    Path("cats").mkdir()
    Path("cats/truth.txt").write_text(text.format(*rows))
    collection = cbir.open_index("cbir.h5").collection
    (truth,) = load_truth(collection, "cats/truth.txt", Folders(collection), Layout())
    names = collection.shown_paths
    answers = {names[case.query.image]: {names[row] for row in case.relevant()[0]} for case in truth.cases}
    assert answers == {rows[0]: {rows[1], rows[2]}, rows[3]: {rows[4]}}


def test_the_chosen_column_holds_the_labels(caplog):
    index = make_index(dict.fromkeys(NUMBERED, 0))
    Path("truth.csv").write_text("path,class,Wine Region\n0.png,a|b,x\n1.png,a|c,y|x\n")
    assert read_labels(index.collection, "truth.csv", "wine region") == {0: ["x"], 1: ["y", "x"]}
    assert read_labels(index.collection, "truth.csv", "class") == {0: ["a|b"], 1: ["a|c"]}
    assert "read as one label" in caplog.text
    with pytest.raises(UsageError, match="no column 'grape', only path, class, Wine Region"):
        read_labels(index.collection, "truth.csv", "grape")
    with pytest.raises(CbirError, match="labels no image"):
        read_labels(index.collection, {"0.png": ["1.png"]})


@pytest.mark.parametrize("text", REFUSED)
def test_refusals_say_where_and_why(text):
    with pytest.raises(CbirError, match=REFUSED[text]):
        read(text, NUMBERED)


@pytest.mark.parametrize("names", ["2.png,3.png,1\n2.png,4.png,0\n3.png,5.png,1", "2,3,1\n2,4,0\n3,5,1"])
@pytest.mark.parametrize("start", ["", "# "])
@pytest.mark.parametrize(
    "title",
    [
        "class",
        "gt_label",
        "confidence",
        "label",
        "labels",
        "correct",
        "gt",
        "result",
        "target",
        "id",
        "ok",
        "similar",
        "category",
        "size",
        "item",
    ],
)
def test_a_column_of_0_and_1_is_a_grade_or_is_refused(title, start, names):
    text, right = f"{start}query,match,{title}\n{names}", {"2": {"3"}, "3": {"5"}}
    if title == "label":
        assert read(text, NUMBERED) == right
    else:
        with pytest.raises(CbirError, match=f"'{title}' is not understood.*--truth-column"):
            read(text, NUMBERED)
    assert read(text, NUMBERED, columns={title: "grade"}) == right
    assert read(text, NUMBERED, form="pairs") == right
    assert read(text, NUMBERED, columns={"3": "note"}) == {"2": {"3", "4"}, "3": {"5"}}


@pytest.mark.parametrize(
    ("text", "layout"),
    [
        ("0,1,5\n0,2,3\n3,4,5", {"form": "triplets"}),
        ("Anker,Positiv,Negativ\n0,1,5\n0,2,3\n3,4,5", {"form": "triplets"}),
        ("negative,eins,zwei\n5,0,1\n3,0,2\n5,3,4", {"form": "triplets"}),
        ("0.png,1.png,1\n0.png,2.png,2\n0.png,5.png,0\n3.png,4.png,1", {"form": "pairs"}),
        ("0.png 1 2\n3.png 4", {"form": "lists"}),
        ("# my own lists\n0 1 2\n3 4 4", {"form": "lists"}),
        ('{"0.png": [1, 2], "3.png": [4]}', {"form": "lists"}),
        ("x,1,0\nx,2,0\nx,4,3", {"columns": {"1": "note", "2": "relevant", "3": "query"}}),
        ("Treffer;Frage\n1;0\n2;0\n4;3", {"columns": {"frage": "query", "treffer": "relevant"}}),
        ('[{"u": 0, "v": [1, 2]}, {"u": 3, "v": [4]}]', {"columns": {"u": "query", "v": "relevant"}}),
    ],
)
def test_options_name_the_form_and_the_columns(text, layout):
    assert read(text, NUMBERED, **layout) == {"0": {"1", "2"}, "3": {"4"}}


def test_what_labels_are_refused_for_names_no_option_that_only_eval_has():
    index = make_index(dict.fromkeys(NUMBERED, 0))
    for text in REFUSED:
        Path("truth.txt").write_bytes(text if isinstance(text, bytes) else text.encode())
        try:
            read_labels(index.collection, "truth.txt")
        except CbirError as error:
            assert set(re.findall(r"--[\w-]+", str(error))) <= {"--label"}
    Path("truth.txt").write_text("0,4\n1,4\n2,5")
    assert read_labels(index.collection, "truth.txt") == {0: ["4"], 1: ["4"], 2: ["5"]}


def test_labels_may_be_given_by_row():
    index = make_index(dict.fromkeys(NUMBERED, 0))
    labels = RowLabels({0: ["a"], 1: ["a"], 2: ["b"], 3: ["b"], 4: []})
    by_name = {"0.png": "a", "1.png": "a", "2.png": "b", "3.png": "b"}
    assert evaluate(index, labels, "gch")[0].truth == evaluate(index, by_name, "gch")[0].truth
    assert read_labels(index.collection, labels) == read_labels(index.collection, by_name)


def test_lines_and_images_that_are_not_used_are_reported(caplog):
    read("Holiday snaps\n0.png,a\n1.png,a", NUMBERED)
    evaluate(cbir.open_index("cbir.h5"), "truth.txt", "gch")
    assert "line 1: read as a title" in caplog.text
    assert "no label to 4 images" in caplog.text


@pytest.mark.parametrize(
    "text",
    [
        '#1.png,"a, b.png",CAFE\u0301,"new\nline.png",x #2.png',
        "%231.png 0 a,%20b.png 1\n%231.png 0 café 1\n%231.png 0 new%0Aline.png 1\n%231.png 0 x%20%232 1",
    ],
)
def test_awkward_names(text):
    stems = ["#1", "a, b", "café", "new\nline", "x #2"]
    assert read(text, [f"photos/{stem}.png" for stem in stems]) == {"#1": set(stems[1:])}


def test_a_name_that_is_not_utf8():
    assert read(b"a.png \xe9.png", ["photos/a.png", "photos/\udce9.png"]) == {"a": {"\udce9"}}


def test_the_closest_spelling_wins_and_a_tie_is_refused():
    paths = ["p/a/x.png", "p/b/x.png", "p/a/y.png", "p/a/y.gif", "p/Z.png", "p/z.png"]
    assert read("a/x Z.png z y.gif", paths) == {"x": {"Z", "z", "y"}}
    for name in ["x.png", "y", "z.PNG"]:
        with pytest.raises(CbirError, match=f"line 1: '{name}' may be p/.* or p/"):
            read(f"a/x.png {name} Z.png", paths)


def test_a_link_names_the_image_that_it_leads_to():
    os.symlink("photos/2.png", "link.png")
    assert read("0.png link.png", NUMBERED) == {"0": {"2"}}


@pytest.mark.parametrize("name", ["queries/0.png", "Queries\\0", "./lists/queries/0.png"])
def test_a_query_outside_the_index_is_not_its_namesake(name):
    Path("lists/queries").mkdir(parents=True)
    make_picture("lists/queries/0.png", (1, 2, 3))
    assert read(f"{name} 0.png 1.png", NUMBERED, "lists/truth.txt") == {"0": {"0", "1"}}


def test_a_bare_name_that_is_both_outside_and_inside_is_refused():
    make_picture("0.png", (1, 2, 3))
    with pytest.raises(CbirError, match="or the indexed photos/0"):
        read("0.png 1.png", NUMBERED)


def test_outside_queries_are_scored_and_other_files_must_be_indexed():
    Path("photos").mkdir()
    for path, color in {
        "photos/red.png": (250, 0, 0),
        "photos/blue.png": (0, 0, 250),
        "q.png": (240, 9, 9),
    }.items():
        make_picture(path, color)
    Path("photos/broken.png").touch()
    cbir.build_index("photos", "cbir.h5", descriptors=["gch"])
    index = cbir.open_index("cbir.h5")
    assert evaluate(index, {Path("q.png"): {Path("photos/blue.png")}})[0].measures["mAP"] == 0.5
    with pytest.raises(CbirError, match=r"was skipped.*empty"):
        evaluate(index, {"q.png": ["broken.png"]})
    with pytest.raises(CbirError, match="with `cbir index -i "):
        evaluate(index, {"red.png": ["q.png"]})


def test_lists_that_do_not_overlap_are_classes():
    index = make_index(dict.fromkeys(NUMBERED, 0))
    apart = evaluate(index, {"1": ["0", "2"], "2": ["0", "1"], "4": ["3"], "5": []}, "gch")[0]
    assert apart.query_classes == ["photos/0.png", "photos/0.png", "photos/3.png"]
    assert evaluate(index, {"1": ["0", "2"], "2": ["0"]}, "gch")[0].per_class == {}


def test_a_file_of_wrong_names_is_not_read_to_its_end():
    with pytest.raises(CbirError, match=r"line 1: 'a0.png'.*at least 1,000 more"):
        read("".join(f"a{n}.png b{n}.png\n" for n in range(600)), NUMBERED)


@pytest.mark.parametrize(
    "labels",
    [
        {"s3://b/cat/1": "cat", "s3://b/cat/2": "cat", "s3://b/dog/1": "dog"},
        {"s3://b/cat/1": "s3://b/cat", "dog/1": "dog", "./dog/2": "dog", "sku-1": "", "sku-2": ""},
        {r"C:\set\cat\1.jpg": "cat", r"C:\set\dog\1.jpg": "dog"},
    ],
)
def test_the_folder_of_a_name_is_what_precedes_its_last_slash(labels):
    cbir.write_index("cbir.h5", labels, {"v": np.eye(len(labels))})
    collection = cbir.open_index("cbir.h5").collection
    found = {collection.shown_paths[row]: its for row, its in read_labels(collection, "folders").items()}
    assert found == {name: [label] for name, label in labels.items() if label}
